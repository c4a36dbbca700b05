# Tables 2 and 4: subsets of Cityscapes, scored on its val split and on KITTI.
version: 1
output: runs/table2-and-4
recipe: ../recipes/paper-cityscapes.yaml
models: [
  resnet18, mobilenet-v2, efficientnet-b1, regnety-08,
  resnet101, densenet161, hrnet-v2, unet,
  pdfnet3, pdfnet6, pdfnet9, pdfnet12,
  pdfnet3-2s, pdfnet6-2s, pdfnet9-2s, pdfnet12-2s,
]
subsets: [1487, 743, 371, 185, 92]
pretrained: [resnet101, densenet161, hrnet-v2]
set_for_baselines: {optimizer.momentum: 0.9}
set:
  test: [{dataset: kitti, root: data/kitti_semantics, split: training}]
