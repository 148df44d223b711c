# For kiwicampus/semantic_segmentation_layer, on a robot that keeps to the pavement. Copy semantic_layer into
# your Nav2 parameters, and add its name to your own `plugins`, after the obstacle layer and before the inflation layer.
# The point cloud must be aligned with the colour image, one point to a pixel. The layer's humble branch
# also needs the same stamp on both: a mask carries its image's.
local_costmap:
  local_costmap:
    ros__parameters:
      semantic_layer:
        plugin: semantic_segmentation_layer::SemanticSegmentationLayer
        enabled: true
        combination_method: 1  # the greater cost wins, so this never clears what another layer saw
        observation_sources: front
        front:
          segmentation_topic: /segmentation/mask
          confidence_topic: /segmentation/confidence
          labels_topic: /segmentation/label_info
          pointcloud_topic: /camera/depth/points
          max_obstacle_distance: 8.0
          min_obstacle_distance: 0.5
          tile_map_decay_time: 2.0
          use_cost_selection: true  # of a cell's pixels, the costliest counts
          # The layer ignores a class that is not listed.
          class_types: [drivable, keep_off, unclear, obstacles]
          drivable: {classes: [sidewalk], base_cost: 0, max_cost: 0}
          keep_off:  # costly at first sight, and lethal once seen thrice with confidence
            classes: [road, terrain]
            base_cost: 200
            max_cost: 254
            mark_confidence: 128
            samples_to_max_cost: 3
          unclear:  # sky that has a depth is something misread: avoided, but no wall
            classes: [sky]
            base_cost: 200
            max_cost: 200
          obstacles:  # the layer knows no heights: to pass under trees and signs, set points above the robot to NaN
            classes: [person, rider, car, truck, bus, train, motorcycle, bicycle,
                      building, wall, fence, pole, traffic light, traffic sign, vegetation]
            base_cost: 254
            max_cost: 254
            dominant_priority: true
