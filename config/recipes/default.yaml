# Trains the shipped model `default`. docs/training.md explains each key.
version: 1
output: runs/default
architecture: pdfnet3-2s
train:
  - {dataset: kitti, root: ../shared/data/kitti_semantics, split: train, per_batch: 4}
  - {dataset: camvid, root: ../shared/data/camvid, split: train, per_batch: 2}
validate:
  - {dataset: kitti, root: ../shared/data/kitti_semantics, split: val}
  - {dataset: camvid, root: ../shared/data/camvid, split: val}
steps: 40000
validate_every: 4000
