"""Metrics and their presentation."""
