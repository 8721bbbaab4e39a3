"""Dimension reduction, one file per method."""
