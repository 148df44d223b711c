# An example for kiwicampus/semantic_segmentation_layer: merge it into your Nav2 parameters.
# The point cloud must be aligned with the colour image, one point to a pixel.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [semantic_layer, inflation_layer]
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
      semantic_layer:
        plugin: semantic_segmentation_layer::SemanticSegmentationLayer
        enabled: true
        observation_sources: front
        front:
          segmentation_topic: /segmentation/mask
          confidence_topic: /segmentation/confidence
          labels_topic: /segmentation/label_info
          pointcloud_topic: /camera/depth/points
          max_obstacle_distance: 8.0
          min_obstacle_distance: 0.5
          tile_map_decay_time: 2.0
          class_types: [drivable, off_road, people]
          drivable: {classes: [road], base_cost: 0, max_cost: 0}
          off_road:
            classes: [sidewalk, terrain, vegetation]
            base_cost: 150
            max_cost: 254
            mark_confidence: 180
            samples_to_max_cost: 3
          people: {classes: [person, rider], base_cost: 254, max_cost: 254, dominant_priority: true}
