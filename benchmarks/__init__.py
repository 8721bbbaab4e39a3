"""Accuracy, speed and memory beside peers. Run as `python -m benchmarks.NAME`; see docs/benchmarks.md."""
