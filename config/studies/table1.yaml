# Table 1: IoU by class on all of Cityscapes, with the -2S comparison.
version: 1
output: runs/table1
recipe: ../recipes/paper-cityscapes.yaml
models: [
  resnet101, densenet161, hrnet-v2, unet,
  pdfnet3, pdfnet6, pdfnet9, pdfnet12,
  pdfnet3-2s, pdfnet6-2s, pdfnet9-2s, pdfnet12-2s,
]
pretrained: [resnet101, densenet161, hrnet-v2]
set_for_baselines: {optimizer.momentum: 0.9}
