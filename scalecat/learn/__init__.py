"""Classifiers that learn from labels and a pool."""
