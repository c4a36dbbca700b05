"""Makes the crops that the shipped reader learns from. `make reader` runs it."""
