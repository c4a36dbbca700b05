# Fits the batch norms and the confidence to whole frames.
version: 1
output: runs/fast-4
start_from: runs/fast-3/model.safetensors
train:
  - {dataset: kitti, root: data/kitti_semantics, split: train, per_batch: 3}
  - {dataset: folder, root: runs/teacher/model-labelled-camvid, split: all, per_batch: 2}
  - {dataset: folder, root: runs/rendered, split: all, per_batch: 1, every: 1000}
validate:
  - {dataset: kitti, root: data/kitti_semantics, split: val}
  - {dataset: camvid, root: data/camvid, split: val}
steps: 130
calibrate: true
augment: {crop: [640, 352], scale: [0.8, 1.25], rare: 0.35}
loss: {iou: 1.0, balance: 1.5}
optimizer: {name: muon, rate: 0.0008, weight_decay: 0.02}
schedule: {name: linear, warmup: 20, decay_share: 1}
