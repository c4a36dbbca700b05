"""Fitting a teacher's head, and labelling frames with it."""
