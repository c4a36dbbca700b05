# The shipped reader's second network, which gives all its capacity to lights.
# The two signs a step only keep the kinds that the checkpoint has.
version: 1
output: runs/reader/lights
start_checkpoint: runs/reader/harder/checkpoint.pt
train:
  - {path: runs/reader/patches/hard_drawn_signs.npz, per_batch: 1}
  - {path: runs/reader/patches/gtsrb.npz, per_batch: 1}
  - {path: runs/reader/patches/hard_drawn_lights.npz, per_batch: 34, jitter: 0.8}
  - {path: runs/reader/patches/drawn_lights.npz, per_batch: 34}
  - {path: runs/reader/patches/pale_lights.npz, per_batch: 24, jitter: 0.6}
  - {path: runs/reader/patches/tinted_lights.npz, per_batch: 24, jitter: 0.6}
  - {path: runs/reader/patches/hard_real_lights.npz, per_batch: 56, jitter: 0.7}
  - {path: runs/reader/patches/relit_lights.npz, per_batch: 36, jitter: 0.6}
  - {path: runs/reader/patches/kitti_lights.npz, per_batch: 6, jitter: 0.8}
  - {path: runs/reader/patches/sharp_lights.npz, per_batch: 6, jitter: 0.6}
  - {path: runs/reader/patches/unreal_things.npz, per_batch: 20, jitter: 0.6}
  - {path: runs/reader/patches/decoys.npz, per_batch: 10, jitter: 0.6}
  - {path: runs/reader/patches/backgrounds.npz, per_batch: 4}
validate:
  - runs/reader/patches/val_drawn_lights.npz
  - runs/reader/patches/val_mit.npz
  - runs/reader/patches/val_lights.npz
  - runs/reader/patches/val_tight_lights.npz
  - runs/reader/patches/val_finds.npz
steps: 7000
checkpoint_every: 500
seed: 2
optimizer: {rate: 0.003, weight_decay: 0.05}
thresholds: {kind: 0.75, red: 0.6, yellow: 0.6, green: 0.8}
bfloat16: true
