"""The default learner. `learning` has the whole of a fit, `rounds` its loop, and the other files their parts."""

from scalecat.learn.sequel.estimator import MultiLabelSequel, Sequel

__all__ = ["MultiLabelSequel", "Sequel"]
