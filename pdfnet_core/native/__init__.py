"""The C kernels, for the `cpu` engine, for training steps and for connected regions."""
