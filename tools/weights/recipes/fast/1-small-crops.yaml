# The shipped model `fast`, from random weights. `make weights` makes the data under runs/,
# and then runs this folder in order.
version: 1
output: runs/fast-1
architecture: pdfnet3-2s
train:
  - {dataset: kitti, root: runs/kitti, split: train, per_batch: 2, boxes: runs/kitti-boxes.json}
  # The frames that the teacher has labelled, and then all frames, with a mask or without.
  - &bdd
    dataset: bdd
    root: runs/teacher/model-labelled-bdd
    split: labelled
    size: [960, 540]
    per_batch: 6
    boxes: data/bdd/boxes.json
    ego_masks: runs/teacher/model-labelled-bdd/ego
  - {<<: *bdd, split: train, per_batch: 2}
  - {dataset: folder, root: runs/teacher/model-labelled-camvid, split: all, per_batch: 2, boxes: runs/camvid-drafts.json}
  - {dataset: folder, root: runs/signed-kitti, split: all, per_batch: 2, boxes: runs/signed-kitti/boxes.json}
  - dataset: folder
    root: runs/signed-others
    split: all
    per_batch: 1
    boxes: runs/signed-others/boxes.json
    ego_masks: runs/signed-others/ego
  - {dataset: folder, root: runs/rendered, split: all, per_batch: 1, every: 8, boxes: runs/rendered-boxes.json}
validate:
  - {dataset: kitti, root: data/kitti_semantics, split: val}
  - {dataset: camvid, root: data/camvid, split: val}
  - {dataset: bdd, root: data/bdd, split: val, size: [960, 540], boxes: data/bdd/boxes.json}
steps: 16000
validate_every: 2000
average: 200
augment:
  crop: [192, 160]
  scale: [0.55, 1.3]
  stretch: 1.2
  roll: 4
  rare: 0.45
  paste: 0.1
  grey: 0.05
  dark: 0.04
  glare: 0.06
  rain: 0.06
loss: {iou: 1.0, balance: 1.25, boxes: 0.45}
optimizer: {name: muon, rate: 0.01, weight_decay: 0.02}
schedule: {name: linear, decay_share: 0.6}
