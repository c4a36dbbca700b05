version: 1
output: runs/fast-3
start_from: runs/fast-2/model.safetensors
train:
  - {dataset: kitti, root: data/kitti_semantics, split: train, per_batch: 4}
  - {dataset: folder, root: runs/teacher/model-labelled-camvid, split: all, per_batch: 2}
  - {dataset: folder, root: runs/rendered, split: all, per_batch: 1, every: 12}
validate:
  - {dataset: kitti, root: data/kitti_semantics, split: val}
  - {dataset: camvid, root: data/camvid, split: val}
steps: 9000
validate_every: 1500
augment: {crop: [288, 224], scale: [0.65, 1.5], rare: 0.35, paste: 0.1}
loss: {iou: 1.0, balance: 1.5}
optimizer: {name: muon, rate: 0.006, weight_decay: 0.02}
schedule: {name: linear, warmup: 20, decay_share: 1}
