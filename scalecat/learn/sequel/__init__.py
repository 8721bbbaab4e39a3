"""The default learner. `estimator` has the loop, and the other files its parts."""

from scalecat.learn.sequel.estimator import Sequel

__all__ = ["Sequel"]
