# A few minutes of our recipe on CamVid, for comparing networks on a CPU.
version: 1
output: runs/quick-camvid
architecture: pdfnet3-2s
train:
  - {dataset: camvid, root: data/camvid, split: train, per_batch: 6}
test:
  - {dataset: camvid, root: data/camvid, split: test}
steps: 400
augment: {crop: [128, 128]}
loss: {iou: 1.0}
optimizer: {name: adamw, rate: 0.004}
schedule: {warmup: 20}
variance_floor: 0
