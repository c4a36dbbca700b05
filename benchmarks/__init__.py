"""Measurements of speed and endurance. docs/performance.md gives their method and results."""
