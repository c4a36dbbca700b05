# What the manual and `--help` of release 0.1.0 show. All of it must keep working.
commands:
  segment: [--out, --overwrite, --topic, --cloud, --depth, --model, --engine, --device, --precision,
    --threads, --max-pixels, --classes, --min-chance, --min-area, --min-score, --ignore, --no-track,
    --no-3d, --no-bag, --every, --save-frames, --pick, --draft-with, --draft-for, --min-points,
    --max-range, --max-offset, --image-kind, --target-frame, --map-frame, --camera-only, --min-sightings,
    --drivable, --clearance, --camera-height, --no-map]
  evaluate: [--model, --engine, --device, --precision, --threads, --max-pixels, --dataset, --root,
    --boxes, --split, --size, --unpainted, --covers, --json, --pictures]
  adapt: [--unlabelled, --out, --minutes, --model, --from-scratch, --unpainted, --covers, --topic,
    --device]
  train: []
  study: []
  import: [--out, --overwrite]
  export: [--out, --overwrite, --precision]
  models: []
  bench: [--model, --engine, --device, --precision, --threads, --max-pixels, --size, --frames]
play: [--topic, --rate, --loop, --clock, --geometry, --cloud, --depth, --no-wait]
launch: [image, model, engine, namespace, params, use_sim_time, bag, bag_topic, bag_cloud, clock,
  loop, cloud, depth, camera_info, odometry, fix, map_frame, map_folder, rviz, respawn]
nodes:
  segment_node:
    parameters:
      model: default
      engine: auto
      device: auto
      precision: auto
      threads: 0
      max_pixels: 0
      max_rate: 0.0
      classes: [pole, traffic sign, traffic light]
      min_chance: 0.3
      min_area: 1
      min_score: 0.0
      ignore_mask: ''
      track: true
      reliability: auto
      log_period: 10.0
      autostart: true
    subscribed: {image: sensor_msgs/Image}
    published: {labels: sensor_msgs/Image, instances: sensor_msgs/Image, confidence: sensor_msgs/Image,
      overlay: sensor_msgs/Image, color: sensor_msgs/Image, detections: vision_msgs/Detection2DArray,
      label_info: vision_msgs/LabelInfo, /diagnostics: diagnostic_msgs/DiagnosticArray}
    services: {}
  locate_node:
    parameters: {min_points: 3, max_range: 45.0, max_offset: 0.06, image_kind: auto, target_frame: '',
      autostart: true}
    subscribed: {labels: sensor_msgs/Image, detections: vision_msgs/Detection2DArray, instances: sensor_msgs/Image,
      label_info: vision_msgs/LabelInfo, camera_info: sensor_msgs/CameraInfo, cloud: sensor_msgs/PointCloud2,
      depth: sensor_msgs/Image, odometry: nav_msgs/Odometry, /tf: tf2_msgs/TFMessage, /tf_static: tf2_msgs/TFMessage}
    published: {detections_3d: vision_msgs/Detection3DArray, labelled_points: sensor_msgs/PointCloud2,
      markers: visualization_msgs/MarkerArray, /diagnostics: diagnostic_msgs/DiagnosticArray}
    services: {}
  map_node:
    parameters:
      map_frame: ''
      map_folder: ''
      camera_only: false
      min_sightings: 4
      drivable: [road, sidewalk]
      clearance: 2.0
      camera_height: 0.0
      min_points: 3
      max_range: 45.0
      max_offset: 0.06
      image_kind: auto
      autostart: true
    subscribed: {labels: sensor_msgs/Image, detections: vision_msgs/Detection2DArray, instances: sensor_msgs/Image,
      label_info: vision_msgs/LabelInfo, camera_info: sensor_msgs/CameraInfo, cloud: sensor_msgs/PointCloud2,
      depth: sensor_msgs/Image, odometry: nav_msgs/Odometry, /tf: tf2_msgs/TFMessage, /tf_static: tf2_msgs/TFMessage,
      fix: sensor_msgs/NavSatFix}
    published: {landmarks: vision_msgs/Detection3DArray, landmark_markers: visualization_msgs/MarkerArray,
      drivable: nav_msgs/OccupancyGrid, /diagnostics: diagnostic_msgs/DiagnosticArray}
    services: {save_map: std_srvs/Trigger, clear_map: std_srvs/Trigger}
