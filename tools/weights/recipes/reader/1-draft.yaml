# A first reader, from drawings and GTSRB. It labels the real crops that the second stage learns from.
version: 1
output: runs/reader/draft
train:
  - {path: runs/reader/patches/drawn_signs.npz, per_batch: 136}
  - {path: runs/reader/patches/gtsrb.npz, per_batch: 48, balance: 0.3}
  - {path: runs/reader/patches/drawn_lights.npz, per_batch: 64}
  - {path: runs/reader/patches/backgrounds.npz, per_batch: 8}
validate:
  - runs/reader/patches/val_gtsrb.npz
  - runs/reader/patches/val_drawn_signs.npz
  - runs/reader/patches/val_left_out.npz
  - runs/reader/patches/val_drawn_lights.npz
  - runs/reader/patches/val_mit.npz
steps: 3000
optimizer: {rate: 0.006, weight_decay: 0.05}
bfloat16: true
