# Teaches the deep stages what a whole frame looks like, and the boxes what a near vehicle does.
version: 1
output: runs/default-2
seed: 11
start_from: runs/default-1/model.safetensors
train:
  - {dataset: kitti, root: runs/kitti, split: train, per_batch: 1, boxes: runs/kitti-boxes.json}
  # The frames that the teacher has labelled, and then all frames, with a mask or without.
  - &bdd
    dataset: bdd
    root: runs/teacher/model-labelled-bdd
    split: labelled
    size: [960, 540]
    per_batch: 5
    boxes: data/bdd/boxes.json
    ego_masks: runs/teacher/model-labelled-bdd/ego
  - {<<: *bdd, split: train, per_batch: 5}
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
steps: 45000
validate_every: 2000
average: 300
calibrate: true
augment:
  crop: [512, 288]
  final_crop: [768, 336]
  final_share: 0.2
  scale: [0.7, 1.45]
  stretch: 1.2
  roll: 4
  tilt: 10
  rare: 0.5
  paste: 0.15
  color: 0.28
  grey: 0.04
  tone: 0.5
  camera: 0.2
  dark: 0.02
  glare: 0.04
  rain: 0.04
loss: {iou: 1.0, balance: 1.5, small: 4, thin: 4, mistaken: 2, boxes: 0.45}
optimizer: {name: muon, rate: 0.003, weight_decay: 0.025}
schedule: {name: linear, decay_share: 0.85}
