# Table 3: subsets of CamVid, scored on val and test.
version: 1
output: runs/table3
recipe: ../recipes/paper-camvid.yaml
models: [
  resnet18, mobilenet-v2, efficientnet-b1, regnety-08,
  resnet50, efficientnet-b4, regnety-40, resnext50, efficientnet-b6, regnety-80,
  resnet101, densenet161, hrnet-v2, unet,
  pdfnet3, pdfnet6, pdfnet9, pdfnet12,
  pdfnet3-2s, pdfnet6-2s, pdfnet9-2s, pdfnet12-2s,
]
subsets: [367, 183, 91]
pretrained: [resnet101, densenet161, hrnet-v2, efficientnet-b6, regnety-80]
set_for_baselines: {optimizer.momentum: 0.9}
set:
  test: [{dataset: camvid, root: data/camvid, split: test, size: [480, 368]}]
