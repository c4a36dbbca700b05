# Large crops again, at a lower rate.
version: 1
output: runs/fast-6
seed: 1
start_from: runs/fast-5/model.safetensors
train:
  - {dataset: kitti, root: data/kitti_semantics, split: train, per_batch: 4}
  - {dataset: folder, root: runs/teacher/model-labelled-bdd, split: all, per_batch: 6}
  - {dataset: folder, root: runs/teacher/model-labelled-camvid, split: all, per_batch: 2}
  - {dataset: folder, root: runs/teacher/model-labelled-nuimages, split: all, per_batch: 2, every: 4}
  - {dataset: folder, root: runs/rendered, split: all, per_batch: 2, every: 25}
validate:
  - {dataset: kitti, root: data/kitti_semantics, split: val}
  - {dataset: camvid, root: data/camvid, split: val}
  - {dataset: bdd, root: data/bdd, split: val}
steps: 1200
average: 200
calibrate: true
augment:
  crop: [512, 288]
  final_crop: [768, 336]
  final_share: 0.2
  scale: [0.7, 1.45]
  stretch: 1.2
  roll: 4
  rare: 0.45
  paste: 0.25
  color: 0.28
  grey: 0.04
  tone: 0.5
  camera: 0.2
  dark: 0.02
  glare: 0.04
  rain: 0.04
loss: {iou: 1.0, balance: 1.5, small: 4, thin: 4}
optimizer: {name: muon, rate: 0.0025, weight_decay: 0.025}
schedule: {name: linear, decay_share: 0.8}
