from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tta_ros.classes import CITYSCAPES

LETHAL = 254


@pytest.mark.parametrize(("name", "way"), [("nav2_costmap", "road"), ("nav2_costmap_pavement", "sidewalk")])
def test_every_class_has_one_safe_cost_and_the_users_layers_stay(name, way):
    content = YAML(typ="safe").load(Path(__file__).parents[1] / f"config/{name}.yaml")
    parameters = content["local_costmap"]["local_costmap"]["ros__parameters"]
    assert list(parameters) == ["semantic_layer"]
    source = parameters["semantic_layer"][parameters["semantic_layer"]["observation_sources"]]
    listed = [(name, source[kind]) for kind in source["class_types"] for name in source[kind]["classes"]]
    assert sorted(name for name, _ in listed) == sorted(CITYSCAPES)
    for name, costs in listed:
        if name == way:
            assert costs["base_cost"] == costs["max_cost"] == 0
        elif name in ("road", "sidewalk", "terrain"):
            assert 128 < costs["base_cost"] <= costs["max_cost"] == LETHAL
        elif name == "sky":
            assert 128 < costs["base_cost"] <= costs["max_cost"]
        else:
            assert (costs["base_cost"], costs["max_cost"], costs["dominant_priority"]) == (LETHAL, LETHAL, True)
