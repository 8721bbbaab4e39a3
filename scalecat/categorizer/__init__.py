"""The whole job: texts and a few labels in, a category for every text out."""

from scalecat.categorizer.estimator import Categorizer

__all__ = ["Categorizer"]
