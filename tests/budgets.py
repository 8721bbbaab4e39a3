"""Smaller budgets for tests that let the real encoders read a whole corpus.

With the default ones, such a test takes ten minutes on a processor that is slow at 8-bit arithmetic.
"""

SMALL_BUDGETS = {"SAMPLE_TOKENS": 50_000, "PILE_TOKENS": 30_000}  # of scalecat.learn.sequel.constants
