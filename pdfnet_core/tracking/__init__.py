"""Ids that last from frame to frame."""
