"""A training step on the C kernels, many times as fast as torch is on a CPU."""
