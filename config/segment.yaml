# Every parameter, at its default. Copy this file and pass it as params:=FILE.
# All but autostart can be changed while the node runs, with `ros2 param set`.
/**/segment_node:
  ros__parameters:
    model: default      # A shipped model's name, or the path of a model file.
    engine: auto        # auto, cpu, cuda or torch.
    device: auto        # auto, cpu, cuda or cuda:N.
    threads: 0          # CPU threads; 0 for the cores allowed, up to 8.
    max_pixels: 0       # Larger frames are scaled down; 0 for the engine's default.
    max_rate: 0.0       # The most frames to label a second; 0 for no limit.
    classes: [pole, traffic sign, traffic light]  # The classes to report as detections.
    min_area: 60        # A detection's least area, in the input's pixels.
    min_score: 0.6      # A detection's least mean confidence.
    track: true         # Give detections lasting ids, and hold back one-frame flickers.
    reliability: auto   # auto (the camera's), reliable or best_effort.
    log_period: 10.0    # Seconds between logs of rate and latency; 0 for none.
    autostart: true     # Configure and activate without a lifecycle manager.

/**/locate_node:
  ros__parameters:
    min_points: 3       # The fewest points that place an object.
    max_range: 45.0     # Metres away beyond which none is placed.
    max_offset: 0.06    # The most seconds from image to scan.
    image_kind: auto    # auto, raw or rectified.
    target_frame: ""    # The frame of the outputs; empty for the camera's.
    autostart: true     # Configure and activate without a lifecycle manager.
