"""The default learner. docs/methods.md has its formulas.

`estimator` is the interface and the whole of a fit. `evidence` gathers the labels and a sample, `folds` holds labels
out, and `weak` weighs weak ones. `rounds` is the loop, in which the pool teaches the `experts` and `mixing` makes a
stage of them, held to the classes' shares. `calibration` turns that into a `model`. `encoders` chooses pretrained
encoders, and `scope` finds the documents that are out of scope.
"""

from scalecat.learn.sequel.estimator import MultiLabelSequel, Sequel

__all__ = ["MultiLabelSequel", "Sequel"]
