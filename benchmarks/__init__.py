"""Measurements of speed and endurance. docs/reference/performance.md gives their results."""
