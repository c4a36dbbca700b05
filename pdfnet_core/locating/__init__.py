"""From objects in a picture to positions in space."""
