"""From labels to objects: detect, track, locate and draw."""
