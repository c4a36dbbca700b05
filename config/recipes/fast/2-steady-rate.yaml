# Goes on at a steady rate, so it scores lower than the run before it until the next one decays.
version: 1
output: runs/fast-2
start_from: runs/fast-1/model.safetensors
train:
  - {dataset: kitti, root: data/kitti_semantics, split: train, per_batch: 5}
  - {dataset: camvid, root: data/camvid, split: train, per_batch: 3}
  - {dataset: folder, root: runs/rendered, split: all, per_batch: 1, every: 8}
validate:
  - {dataset: kitti, root: data/kitti_semantics, split: val}
  - {dataset: camvid, root: data/camvid, split: val}
steps: 13800
validate_every: 2000
augment: {crop: [192, 160], scale: [0.55, 1.6], rare: 0.4, paste: 0.2, color: 0.35}
loss: {iou: 1.0, balance: 1.3}
optimizer: {name: muon, rate: 0.009, weight_decay: 0.03}
schedule: {name: linear, decay_share: 0.001}
