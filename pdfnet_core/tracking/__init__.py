"""Ids that last from frame to frame, and votes over a track."""
