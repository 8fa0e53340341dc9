"""Measurements against the real servers. See docs/benchmarks.md."""
