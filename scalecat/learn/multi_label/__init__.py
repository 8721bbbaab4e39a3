"""The learner for documents that have any number of labels. It is built from the parts of `sequel`."""

from scalecat.learn.multi_label.estimator import MultiLabelSequel

__all__ = ["MultiLabelSequel"]
