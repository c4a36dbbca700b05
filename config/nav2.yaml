# Nav2's semantic segmentation layer (github.com/kiwicampus/semantic_segmentation_layer), fed by
# pdfnet_ros and a depth camera. Merge it into your Nav2 parameters; docs/nav2.md has the rest.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [semantic_layer, inflation_layer]
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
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
