# What to add to your Nav2 parameters. docs/reference/nav2.md gives the reasons.
# A `plugins` list replaces yours, so copy the layers that you want, and add their names to your own.
global_costmap:
  global_costmap:
    ros__parameters:
      plugins: [drivable_layer, obstacle_layer, inflation_layer]
      # Otherwise ground that was never seen is free.
      track_unknown_space: true
      # The grid follows the robot, and the planner waits for the update after each new one.
      rolling_window: true
      width: 100
      height: 100
      resolution: 0.2
      update_frequency: 5.0
      drivable_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /pdfnet/drivable
        map_subscribe_transient_local: true
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # A ray that passes above unknown ground does not free it.
        combination_method: 2
        observation_sources: points
        points:
          topic: /camera/depth_registered/points  # Or a lidar's cloud.
          data_type: PointCloud2
          marking: true
          clearing: true
          min_obstacle_height: 0.3
          max_obstacle_height: 2.0
          obstacle_max_range: 10.0
          raytrace_max_range: 12.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

planner_server:
  ros__parameters:
    GridBased:
      allow_unknown: false

local_costmap:
  local_costmap:
    ros__parameters:
      # With a depth camera: [semantic_layer, obstacle_layer, inflation_layer]
      plugins: [obstacle_layer, inflation_layer]
      track_unknown_space: true
      # A wrong label must not be all that stands between the robot and a wall.
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: points
        points:
          topic: /camera/depth_registered/points  # Or a lidar's cloud.
          data_type: PointCloud2
          marking: true
          clearing: true
          min_obstacle_height: 0.3
          max_obstacle_height: 2.0
          obstacle_max_range: 10.0
          raytrace_max_range: 12.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
      # Only before Nav2 1.5, from which on each new grid would stall the controller.
      drivable_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /pdfnet/drivable
        map_subscribe_transient_local: true
      # github.com/kiwicampus/semantic_segmentation_layer
      semantic_layer:
        plugin: semantic_segmentation_layer::SemanticSegmentationLayer
        enabled: true
        observation_sources: camera
        camera:
          # Void where the picture says nothing about the ground, which the layer then skips.
          segmentation_topic: /pdfnet/usable_labels
          confidence_topic: /pdfnet/confidence
          labels_topic: /pdfnet/label_info
          # One point for each pixel of the colour image.
          pointcloud_topic: /camera/depth_registered/points
          min_obstacle_distance: 0.3
          max_obstacle_distance: 8.0
          tile_map_decay_time: 2.0
          # Every class of the model is listed, since the layer logs an error for each that is not.
          class_types: [free, rough, overhead, obstacle]
          free:
            classes: [road, sidewalk]
            base_cost: 0
            max_cost: 0
          rough:
            classes: [terrain]
            base_cost: 100
            max_cost: 200
            mark_confidence: 150  # Of 255.
            samples_to_max_cost: 3
          # The layer knows no heights, so these must not block the road under them.
          overhead:
            classes: [vegetation, traffic light, traffic sign, sky]
            base_cost: 50
            max_cost: 50
          obstacle:
            classes: [
              building, wall, fence, pole, person, rider,
              car, truck, bus, train, motorcycle, bicycle]
            base_cost: 200
            max_cost: 254
            mark_confidence: 150
            samples_to_max_cost: 2
            dominant_priority: true

# Only if you start our nodes with autostart false. They have no bond, so they need their own manager.
lifecycle_manager_pdfnet:
  ros__parameters:
    autostart: true
    node_names: [pdfnet/segment_node, pdfnet/map_node]
    bond_timeout: 0.0
