"""The tunable numbers of the learner for several labels. Those of `sequel` hold for the parts that it shares."""

# Experts
KEYWORD_RIDGE = 0.3
KEYWORD_POWER = 2.0  # of a term's correlation with a label, which gives the variance of its weight
STEPS = 10  # of conjugate gradients
POOL_RIDGE = 0.2  # relative to the average variance of a column
LABEL_WEIGHT = 3.0  # a labelled document counts as this many of the pool

# The mix
EVENNESS = 0.5  # 1 gives every label's scores the same spread, and 0 leaves rare labels' narrow
USUAL_TOTAL = 1.5  # of the experts' weights
MIX_PENALTY, OWN_MIX_PENALTY, BIAS_PENALTY, PRIOR_PENALTY = 3.0, 30.0, 3.0, 3.0

# Rounds
LEAST_GAIN = 0.01  # the share of the held-out loss that a round must remove for another to follow

# Decisions
LOWEST_CUT = 0.3
UNTOUCHED = (0.15, 0.7)  # probabilities outside these are not moved with the cut
