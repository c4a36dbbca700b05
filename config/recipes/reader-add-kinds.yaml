# Adds kinds to the shipped reader. `crops` holds a folder of crops for each kind, and may hold one
# named `nothing`, of signs that must not be taken for them.
# docs/reference/reader.md explains each key.
version: 1
output: runs/my-reader
start_from: reader
train:
  - {path: crops, per_batch: 64, balance: 1}
steps: 600
optimizer: {name: adamw, rate: 0.03, weight_decay: 0.01}
