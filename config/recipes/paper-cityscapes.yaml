# The paper's own recipe, on Cityscapes. For baselines it uses a momentum of 0.9.
version: 1
output: runs/paper-cityscapes
architecture: pdfnet3-2s
train:
  - {dataset: cityscapes, root: data/cityscapes, split: train, size: [1024, 512], per_batch: 2}
validate:
  - {dataset: cityscapes, root: data/cityscapes, split: val, size: [1024, 512]}
epochs: 180
augment: null
loss: {reduction: sum, balance: null, stride: 1, learn_void: true}
optimizer: {name: sgd, rate: 1.0e-6, momentum: 0.7, weight_decay: 0}
schedule: {name: plateau, warmup: 0, patience: 20}
variance_floor: 0
