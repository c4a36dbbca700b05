# The shipped reader of signs: the second stage's, carried on with the patches that harden makes.
# Its first 2,000 steps had more of the other lights in place of the drawn, pale and tinted ones.
version: 1
output: runs/reader/harder
start_checkpoint: runs/reader/final/checkpoint.pt
train:
  - {path: runs/reader/patches/hard_drawn_signs.npz, per_batch: 62}
  - {path: runs/reader/patches/hard_gtsrb.npz, per_batch: 56, balance: 0.3, jitter: 0.8}
  - {path: runs/reader/patches/gtsrb.npz, per_batch: 12, balance: 0.3}
  - {path: runs/reader/patches/real_signs.npz, per_batch: 16, jitter: 0.7, balance: 0.25}
  - {path: runs/reader/patches/sharp_signs.npz, per_batch: 3, jitter: 0.5, balance: 0.25}
  - {path: runs/reader/patches/hard_drawn_lights.npz, per_batch: 14, jitter: 0.8}
  - {path: runs/reader/patches/drawn_lights.npz, per_batch: 14}
  - {path: runs/reader/patches/pale_lights.npz, per_batch: 10, jitter: 0.6}
  - {path: runs/reader/patches/tinted_lights.npz, per_batch: 10, jitter: 0.6}
  - {path: runs/reader/patches/hard_real_lights.npz, per_batch: 20, jitter: 0.7}
  - {path: runs/reader/patches/relit_lights.npz, per_batch: 14, jitter: 0.6}
  - {path: runs/reader/patches/kitti_lights.npz, per_batch: 4, jitter: 0.8}
  - {path: runs/reader/patches/sharp_lights.npz, per_batch: 3, jitter: 0.6}
  - {path: runs/reader/patches/unreal_things.npz, per_batch: 10, jitter: 0.6}
  - {path: runs/reader/patches/decoys.npz, per_batch: 6, jitter: 0.6}
  - {path: runs/reader/patches/backgrounds.npz, per_batch: 2}
validate:
  - runs/reader/patches/val_gtsrb.npz
  - runs/reader/patches/val_drawn_signs.npz
  - runs/reader/patches/val_left_out.npz
  - runs/reader/patches/val_drawn_lights.npz
  - runs/reader/patches/val_mit.npz
  - runs/reader/patches/val_lights.npz
  - runs/reader/patches/val_tight_lights.npz
  - runs/reader/patches/val_finds.npz
steps: 7000
checkpoint_every: 500
seed: 1
optimizer: {rate: 0.002, weight_decay: 0.05}
thresholds: {kind: 0.75, red: 0.6, yellow: 0.6, green: 0.8}
bfloat16: true
training_data:
  - GTSRB train, less every tenth real sign
  - Mapillary's drawings, and signs and lights that we draw, on real backgrounds
  - BDD100K train and KITTI semantics train, with model-labelled kinds and states
  - CamVid train, nuImages, nuScenes, KITTI's town streets and Drive.ai's streets, model-labelled
terms:
  - "GTSRB (Stallkamp, Schlipsing, Salmen and Igel): free to use, with a citation"
  - "Mapillary's drawings of signs: MIT"
  - "BDD100K (Yu, Chen, Wang, Xian, Chen, Liu, Madhavan and Darrell): non-profit use"
  - "KITTI semantics (Alhaija, Mustikovela, Mescheder, Geiger and Rother): CC BY-NC-SA 3.0"
  - "KITTI raw (Geiger, Lenz, Stiller and Urtasun): CC BY-NC-SA 3.0"
  - "CamVid (Brostow, Fauqueur and Cipolla): non-commercial use"
  - "nuImages and nuScenes (Motional): CC BY-NC-SA 4.0"
  - "Drive.ai's sample streets: CC BY 4.0"
