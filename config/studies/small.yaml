# PDFNet against two baselines at two subset sizes, all from random weights. About half an hour.
version: 1
output: runs/small-study
recipe: ../recipes/quick-camvid.yaml
models: [pdfnet3-2s, mobilenet-v2, resnet18]
subsets: [91, 23]
