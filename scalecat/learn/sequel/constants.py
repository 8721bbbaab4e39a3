"""Every tunable number of the default learner. `python -m benchmarks.accuracy` shows what a change does.

Predicting reads none of them. A model stores those that it needs, so tuning one changes no saved model.
"""

from typing import NamedTuple


class Budget(NamedTuple):
    """The tokens that the encoders may read. A token counts by its encoder's cost."""

    labels: int
    sample: int
    prediction: int  # for a corpus of the training corpus's size


# What a fit may cost
BUDGETS = {
    "fast": Budget(400_000, 800_000, 1_000_000),  # its model is the same, and predicts without the encoders
    "normal": Budget(400_000, 800_000, 1_000_000),
    "best": Budget(1_600_000, 3_200_000, 1_000_000),  # it predicts with the encoders alone, unless set to normal
}
SAMPLE = 4000  # rows that the client holds of the pool, and the most labels that it holds out
LARGE_SAMPLE = 12_000  # the same where encoders read them or most are out of scope; also the most terms to encode
MOST_SCORES = 24_000_000  # numbers in a matrix with a column for each fold and class
MANY_CLASSES = 160  # with more, only one fold is held out

# Evidence
FOLDS = 4
ENOUGH_TO_JUDGE = 15  # fewer labels, or documents, show too little to act on
SIGNIFICANT = 5.0  # the log likelihood ratio from which something counts as shown
SUGGESTIVE = 2.0  # and from which it counts as likely
LABEL_ERROR = 0.02  # the share of labels that may be anything
LABEL_WEIGHT = 10.0  # a person's label counts as this many documents of the pool
REGRESSION_LABEL_WEIGHT = 3.0  # and as this many in a regression that is fitted to soft labels too
WEAK_SHRINKAGE = 10.0  # a weak source's errors on one class are drawn to its usual ones as if by this many labels
WEAK_BIAS = 0.4  # the relative error of a class's size among weak labels, beyond that of chance

# Experts
PREFIXES = (12, 25)  # the first dimensions of the reduced view, which stand beside the whole of it
RIDGE = 1.0  # the penalty of the ridge regressions on the labels
SHRINKAGE = 0.3  # of covariances
NEIGHBOURS = 10  # of a document in the graph
WORDS_IN_GRAPH = 0.5  # the length of a document's reduced row there, where its encoders' vectors count 1
ONWARD = 0.9  # the share of a node's mass that spreads on

# The mix of experts that holds until held-out labels say otherwise, and how hard it holds
PRIOR_MIX = {
    "term ridge": 0.1,
    "dense ridge": 0.3,
    "naive Bayes": 1.0,
    "discriminant": 0.6,
    "term vectors": 1.0,
    "encoder ridge": 0.8,
    "encoder": 2.0,
    "graph": 2.5,
    "names": 0.6,
    "words": 0.3,
}
NAMES_ALONE = 30.0  # raises the weight of names where classes have next to no labels
LARGER_ENCODER = 3.0  # raises it again for the larger encoder, which reads names better
MIX_PENALTY = 8.0  # on the distance from the prior mix
SCALE_PENALTY = 2.0  # on the logarithm of the scores' overall scale, in mixing and in calibration
BIAS_PENALTY = 3.0  # on the classes' biases
LABEL_MIX_PENALTY = 30.0  # with several labels, on the distance of each one's mix from that of all

# Rounds
SHARPEN = 1.5  # pseudo-labels are this much surer than the stage that gives them
FOCUS = 0.5  # a round's weight in the model is exp(-FOCUS * its held-out log loss)
SHARE_FLOOR = 0.03  # of the labels' shares, so that no class is estimated away
PARENTS_WEIGHT = 0.5  # of the parents' own model in the probability of a parent
LOWEST_CUT = 0.3  # with several labels, the calibrated probability from which one is given

# Encoders
SHORT = 64  # tokens. On shorter texts an encoder has the benefit of the doubt, and on longer ones it must earn its time
COST_PER_TOKEN = 0.0001  # the share of the held-out loss that it must remove for each token beyond those
ANOTHER_ENCODER = 0.03  # the share of that loss that a further encoder must remove, if it doubles the time
SETTLED = 0.035  # the encoders stop reading the pool when twice as much of it changes this share of the predictions
SOME_FOREIGN = 0.1  # the share of the corpus in other languages that brings in the multilingual encoder
LANGUAGE_AXES = 3  # taken out of its vectors where the labels lack languages. Many more would take meaning too
FOREIGN_SCORES = (0.4, 0.07)  # how far out of scope a document in such a language is: for the words, for that encoder
TOLERANCE = 0.005  # the accuracy that may be given up for speed in prediction
READ_ALL = 0.25  # where the encoders must read this share of the documents, they read all that the budget allows
TINY_CORPUS = 1000  # from fewer documents the student learns too few words to know what it does not know
TINY_CLASS = 60  # the same, in documents for each class

# Logistic regression, for the student and the gate
LOGISTIC_RIDGE = 0.1
SHARING = 1.5  # the length of a term's pretrained vector, where the term itself counts 1
RESERVE = 5  # one row in so many of the sample is kept from the held-out folds, which then meet it as new

# Out-of-scope documents
SCOPE_MIX = {"graph": 1.0, "centres": 0.25, "terms": 0.1, "other nearby": 0.1, "term ridge": 0.1, "dense ridge": 0.2}
FAR = 0.3  # of the average mass that spreads from the labels. Less than that is all the same: out of their reach
STEEPNESS = 6.0  # with which the chance to be in scope falls with the rank
UNCLAIMED = 3.0  # the odds of `other` are divided by the best class's probability to this power
ONE_CLASS_SOFTNESS = 0.5  # with one wanted class, the gate learns from log odds times this
MOSTLY_OUT_OF_SCOPE = 0.4  # the share of the pool that earns a warning

# The accuracy estimate
HEADROOM = 0.015  # the model sees a third more labels than the folds that are scored
DRIFT = 0.33  # new documents differ from the labelled ones, and that is rarely for the better
ATYPICAL = 2.3  # standard errors by which labels may be clearer or harder than the pool
EASE_TO_ERRORS = 4.0  # the relative change in errors that goes with a change in mean rank
MOST_UNJUDGED = 0.1  # the share of the pool that the held-out labels may leave unrepresented
SUSPICIOUS = 0.7  # the probability of another class from which a label may look wrong
