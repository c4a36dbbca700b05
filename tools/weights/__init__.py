"""Making the shipped weights. `make weights` runs these in order."""
