# Two ways to feed Nav2's local costmap. docs/nav2.md says what each needs.
# A `plugins` list replaces yours, so copy the layers that you want, and add their names to your own.
local_costmap:
  local_costmap:
    ros__parameters:
      # Without a depth camera: [drivable_layer, obstacle_layer, inflation_layer]
      plugins: [semantic_layer, obstacle_layer, inflation_layer]
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
      # From map_node.
      drivable_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /pdfnet/drivable
        map_subscribe_transient_local: true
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
      # github.com/kiwicampus/semantic_segmentation_layer
      semantic_layer:
        plugin: semantic_segmentation_layer::SemanticSegmentationLayer
        enabled: true
        observation_sources: camera
        camera:
          segmentation_topic: /pdfnet/labels
          confidence_topic: /pdfnet/confidence
          labels_topic: /pdfnet/label_info
          # One point for each pixel of the colour image.
          pointcloud_topic: /camera/depth_registered/points
          min_obstacle_distance: 0.3
          max_obstacle_distance: 8.0
          tile_map_decay_time: 2.0
          # Every class of the model is listed, since the layer logs an error for each that is not.
          class_types: [free, rough, obstacle]
          free:
            classes: [road, sidewalk, sky]
            base_cost: 0
            max_cost: 0
          rough:
            classes: [terrain]
            base_cost: 100
            max_cost: 200
            mark_confidence: 150  # Of 255.
            samples_to_max_cost: 3
          obstacle:
            classes: [
              building, wall, fence, pole, traffic light, traffic sign, vegetation, person, rider,
              car, truck, bus, train, motorcycle, bicycle]
            base_cost: 200
            max_cost: 254
            mark_confidence: 150
            samples_to_max_cost: 2
            dominant_priority: true
