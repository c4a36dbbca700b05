"""Overlays of a frame, and plans of a map."""
