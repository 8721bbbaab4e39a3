"""Every tunable number of the default learner.

`python -m benchmarks.constants` switches each one off in turn, and prints what that costs.
Predicting reads none of them. A model stores those that it needs, so tuning one changes no saved model.
"""

# Evidence
FOLDS = 4
MOST_HELD_OUT = 4000  # labels that are scored
SAMPLE = 4000  # documents of the pool that the client holds
PREFIXES = (12, 25)  # of the reduced view, which stand beside the whole of it
FEW_CLASSES = 160  # with more, only one fold is held out
MOST_SCORES = 24_000_000  # of the sample, in all chains and classes
MOST_HELD_SCORES = 2_000_000

# Experts
TERM_RIDGE = 0.3
DENSE_RIDGE = 1.0
INTERCEPT = 3.0  # the value of the ridge's constant column. A large one leaves the intercept almost free
LABEL_WEIGHT = 10.0  # a labelled document counts as this many of the pool
SMOOTHING = 0.5  # the background's share in each class's distribution of terms
DISCOUNT = 1.0  # documents' worth that is taken off each count of a term in a class
SHRINKAGE = 0.3  # of the discriminant's covariance

# The mix of experts that holds until held-out labels say otherwise, and how hard it holds
PRIOR_MIX = {"term ridge": 0.1, "dense ridge": 0.3, "naive Bayes": 1.0, "discriminant": 0.6}
PRIOR_MIX |= {"term vectors": 1.0, "encoder ridge": 0.8, "encoder": 2.0, "graph": 2.5, "names": 0.6}
PRIOR_MIX |= {"words": 0.3, "student": 1.0, "teacher": 1.0}
NAMES_ALONE, LARGER_ENCODER = 30.0, 3.0  # see `mixing._usual_mix`
USUAL_TOTAL = 2.0  # of the experts' weights
MIX_PENALTY, SCALE_PENALTY, BIAS_PENALTY = 8.0, 2.0, 3.0

# What the encoders may read. A token counts by its encoder's cost
LABEL_TOKENS, SAMPLE_TOKENS, PILE_TOKENS = 400_000, 800_000, 1_000_000
BEST_EFFORT = 4  # times as much in training
ENCODED_SAMPLE, MOST_TERMS = 12_000, 12_000
LEAST_TOKENS = 0.4  # per predicted document, on average, if the budget allows
TINY_PILE = 1000  # documents. From fewer the student learns too few words to know what it does not know
READ_ALL = 0.25  # where the encoders must read this share of a small pile, they read it all
SOME_FOREIGN, MOSTLY_FOREIGN = 0.1, 0.5  # shares of the pile that bring in the multilingual one, and end the English
LANGUAGE_AXES = 3  # taken out of its vectors where the labels lack languages. Many more would take meaning too
GAIN_OF_ANOTHER = 0.01  # the share of the held-out loss that a second encoder must remove
NAMES_EVIDENCE = 2.0  # standard errors by which held-out labels must lie nearer their own class's name
SHORT = 64  # tokens in the average labelled text
GAIN_IF_LONG = 0.08  # the share of the held-out loss that the encoder must remove on longer ones
EVIDENCE_IF_LONG = 3.0  # and the same in all: the held-out labels must become 20 times as likely
TOLERANCE = 0.005  # the accuracy that may be given up for speed

# The neighbour graph
NEIGHBOURS, WORDS_IN_GRAPH = 10, 0.5
ONWARD, SPREADS, GRAPH_FLOOR = 0.9, 15, 1e-3

# The student
STUDENT_LABEL_WEIGHT, STUDENT_RIDGE, STUDENT_STEPS = 3.0, 0.1, 20
SHARING = 1.5  # the length of a term's pretrained vector, where the term itself counts 1
RESERVE = 5  # one row in so many of the sample is kept from the held-out chains' students

# Documents of no class
MEMBER_MIX = {"graph": 1.0, "centres": 0.25, "terms": 0.1}
MEMBER_MIX |= {"strangers nearby": 0.1, "term ridge": 0.1, "dense ridge": 0.2}
MEMBER_PENALTY = 10.0  # how hard that mix holds
MEMBER_FLOOR = 0.3  # of the average mass. Less than that is all the same
MEMBER_SHARPNESS = 3.0
STEEPNESS = 6.0  # with which the chance to be a member falls with the rank
FOUND_ENOUGH = 1.1  # a search has missed many members if they seem this many times as many as its finds
ENOUGH_STRANGERS = 15  # with fewer labels of `other`, the strangers that they miss are hard to detect
NOT_BY_CHANCE = 0.01  # labels were picked for their class if a random draw holds as many members less often
STRAY = 0.02  # the share of labels that may rank anywhere
CONTRADICTION = 2.0  # a share is too large for the labelled strangers if it costs more log likelihood than this
UNCLAIMED = 3.0  # a stranger's odds are divided by the best class's probability to this power
NONSENSE = 20  # the gate learns from one scrambled document for so many real ones
ENCODER_IN_GATE = 2.0  # the length of the encoder's vector, where the terms count 1
ONE_CLASS_SOFTNESS = 0.5  # with one wanted class, the gate learns from log odds times this
MANY_STRANGERS, STRANGER_EVIDENCE = 0.4, 5.0  # the share, and the log likelihood ratio, that earn a warning

SOME_EVIDENCE = 2.0  # with less than this log likelihood ratio, the pool is taken to hold next to no strangers
FAR = 0.2  # of the average mass that spreads from the labels. Only a document with less can be out of their reach

PARENTS_SAY = 0.5  # the weight of the parents' own model in the probability of a parent

# Hints
MOST_HINTED = 8000  # rows with a weak label or a parent class that the client holds
HINT_POOLING = 10.0  # a class's confusions are drawn to the usual ones as if by this many rows

# Several labels
OWN_MIX_PENALTY = 30.0  # how hard each label is held to the mix of all labels
LOWEST_CUT = 0.3
UNTOUCHED = (0.15, 0.7)  # probabilities outside these are not moved with the cut

# Rounds
SHARPEN = 1.5  # pseudo-labels are this much surer than the stage that gives them
FOCUS = 0.5  # a round's weight in the model is exp(-FOCUS * its held-out log loss)

# Class shares
EVEN = 0.8  # labels are even if the median class has this share of the largest class's
# By how many squared standard errors the pool must differ from the labels' shares to overrule them.
DOUBT_IF_EVEN, DOUBT_IF_UNEVEN = 0.5, 12.0
# Early stages starve the small classes, so uneven labels' shares are not questioned in the first rounds.
ROUNDS_AT_LABEL_SHARES = 2
FLOOR = 0.03  # of the labels' shares, so that no class is estimated away
TRUST_IN_NAMES = 0.5  # where a class has only a name, estimated shares are drawn half way to equal ones
LABELS_FOR_SHARE = 10  # but a class with so many labels keeps its own
ENOUGH_TO_JUDGE = 15  # held-out labels that can show a stage to be guessing
TINY_SAMPLE = 30  # a sample of this size corrects the class biases half way

# Confidence
DOUBTS = (0.002, 0.01, 0.02, 0.04, 0.07, 0.1)
FOREIGN_SOFTER = 0.5  # scores shrink by this times the share of the pile in languages that the labels lack
SHARPER_PENALTY, SOFTER_PENALTY = 2.0, 0.3

# The accuracy estimate
HEADROOM = 0.015  # the model sees a third more labels than the chains that are scored
DRIFT = 0.33  # new documents differ from the labelled ones, and that is rarely for the better
ATYPICAL = 2.3  # standard errors by which labels may be clearer or harder than the pool, before it is withheld
SLIGHT = 0.03  # a difference in mean rank that is too small to matter, however many labels show it
EASE_TO_ERRORS = 4.0  # the relative change in errors that goes with a change in mean rank
MOST_UNJUDGED = 0.1  # of the pool, in classes that have no held-out label

# Labels that look wrong
MISLABELLED_BELOW = 0.01  # a label's probability must be below this, shared among the other classes
SUSPICIOUS, MOST_SUSPECTS = 0.7, 10  # the other class's probability, and how many are listed
