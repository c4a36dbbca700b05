# The shipped model `fast`, from random weights. `make weights` runs this folder in order.
version: 1
output: runs/fast-1
architecture: pdfnet3-2s
train:
  - {dataset: kitti, root: data/kitti_semantics, split: train, per_batch: 6}
  - {dataset: camvid, root: data/camvid, split: train, per_batch: 3}
  - {dataset: folder, root: runs/rendered, split: all, per_batch: 1, every: 4}
validate:
  - {dataset: kitti, root: data/kitti_semantics, split: val}
  - {dataset: camvid, root: data/camvid, split: val}
steps: 16000
validate_every: 4000
augment: {crop: [128, 128], final_crop: [256, 192], final_share: 0.12, rare: 0.5, paste: 0.3}
loss: {iou: 1.0}
optimizer: {name: muon, rate: 0.012, weight_decay: 0.02}
schedule: {name: linear, decay_share: 0.6}
