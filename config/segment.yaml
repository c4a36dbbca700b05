# Every parameter, at its default. Copy this file and pass it as params:=FILE.
# Most can be changed while the node runs, with `ros2 param set`.
/**/segment_node:
  ros__parameters:
    model: default      # A shipped model's name, or the path of a model or ONNX file.
    engine: auto        # auto, cpu, cuda or torch.
    device: auto        # auto, cpu, cuda or cuda:N.
    precision: auto     # auto, fp32, int16 or int8.
    threads: 0          # CPU threads; 0 for the cores allowed, up to 8.
    max_pixels: 0       # Larger frames are scaled down; 0 for the engine's default.
    max_rate: 0.0       # The most frames to label a second; 0 for no limit.
    classes: [pole, traffic sign, traffic light]  # The classes to report as detections.
    min_chance: 0.3     # A detection's least score.
    min_area: 1         # A detection's least area, in the input's pixels.
    min_score: 0.0      # A detection's least mean confidence.
    ignore_mask: ""     # A picture whose non-zero pixels give no detection and no ground.
    reader: reader      # The reader of signs and lights: the shipped one, or a file.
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
    pose_frame: ""      # The frame whose poses the odometry topic holds; empty to find it.
    target_frame: ""    # The frame of the outputs; empty for the camera's.
    autostart: true     # Configure and activate without a lifecycle manager.

# Keep min_points to pose_frame the same as locate_node's, and each frame is located only once.
/**/map_node:
  ros__parameters:
    map_frame: ""       # The map's frame; empty for the root of the camera's TF tree.
    map_folder: ""      # Where the map is saved. If it holds one, the node starts from it.
    save_period: 30.0   # The most seconds of mapping that a crash may lose.
    localize: false     # Find the place in the map of map_folder, and publish it.
    read_only: false    # With localize, leave the map as it is.
    transform_tolerance: 1.0  # With localize, the seconds by which the transform to odom is post-dated.
    camera_only: false  # Ignore the lidar or the depth.
    min_sightings: 4    # How many must agree to make a landmark.
    drivable: [road, sidewalk]  # The classes that are free ground.
    clearance: 2.0      # Metres above the road from which nothing is an obstacle.
    camera_height: 0.0  # Metres above the ground; 0 to take it from TF.
    min_points: 3       # The fewest points that place an object.
    max_range: 45.0     # Metres away beyond which none is placed.
    max_offset: 0.06    # The most seconds from image to scan.
    image_kind: auto    # auto, raw or rectified.
    pose_frame: ""      # The frame whose poses the odometry topic holds; empty to find it.
    autostart: true     # Configure and activate without a lifecycle manager.
