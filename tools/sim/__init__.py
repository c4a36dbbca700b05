"""Streets and yards that we render, with exact truth, for tests and the demo."""
