# Table 5: DFNet on subsets of Cityscapes. Its other rows are those of Table 2.
version: 1
output: runs/table5
recipe: ../recipes/paper-cityscapes.yaml
models: [dfnet3, dfnet6, dfnet9, dfnet12]
subsets: [1487, 743, 371, 185, 92]
