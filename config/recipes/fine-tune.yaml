# Adapts the default model to your own frames. docs/how-to/adapt.md is the guide.
version: 1
output: runs/site
start_from: default
merge_classes: true
freeze_norms: true
train:
  - {dataset: folder, root: site, split: train, per_batch: 6, rarity: 0.5}
validate:
  - {dataset: folder, root: site, split: val}
steps: 1000
minutes: 9
validate_every: 500
calibrate: true
augment: {crop: [160, 160], final_crop: [320, 256], final_share: 0.04}
loss: {iou: 1.0}
optimizer: {name: muon, rate: 0.001, weight_decay: 0, norm_decay: 0}
schedule: {name: linear, warmup: 30, decay_share: 0.9}
