# The paper's own recipe, on CamVid. For baselines it uses a momentum of 0.9.
version: 1
output: runs/paper-camvid
architecture: pdfnet3-2s
train:
  - {dataset: camvid, root: data/camvid, split: train, size: [480, 368], per_batch: 2}
validate:
  - {dataset: camvid, root: data/camvid, split: val, size: [480, 368]}
epochs: 180
augment: null
loss: {reduction: sum, balance: null, stride: 1, learn_void: true}
optimizer: {name: sgd, rate: 1.0e-6, momentum: 0.7, weight_decay: 0}
schedule: {name: plateau, warmup: 0, patience: 20}
variance_floor: 0
