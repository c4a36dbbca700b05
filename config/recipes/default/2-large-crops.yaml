# Teaches the deep stages what a whole frame looks like.
version: 1
output: runs/default-2
start_from: runs/default-1/model.safetensors
train:
  - {dataset: kitti, root: data/kitti_semantics, split: train, per_batch: 2}
  - {dataset: folder, root: runs/teacher/model-labelled-bdd, split: all, per_batch: 3}
  - {dataset: folder, root: runs/teacher/model-labelled-camvid, split: all, per_batch: 1}
  - {dataset: folder, root: runs/rendered, split: all, per_batch: 1, every: 15}
validate:
  - {dataset: kitti, root: data/kitti_semantics, split: val}
  - {dataset: camvid, root: data/camvid, split: val}
  - {dataset: bdd, root: data/bdd, split: val}
steps: 2200
validate_every: 600
average: 100
calibrate: true
augment:
  crop: [448, 288]
  final_crop: [704, 352]
  final_share: 0.08
  scale: [0.7, 1.3]
  stretch: 1.15
  roll: 3
  rare: 0.45
  paste: 0.05
  color: 0.25
  grey: 0.04
  dark: 0.03
  glare: 0.05
  rain: 0.05
loss: {iou: 1.0, balance: 1.35}
optimizer: {name: muon, rate: 0.004, weight_decay: 0.02}
schedule: {name: linear, warmup: 20, decay_share: 1}
