"""What a frame may cost, in units that are the same on every machine."""

import pytest
from helpers import Oracle, street, taught, tiny_model
from inference.stand_in import HostReads, Operations

from tta_ros import Segmenter
from tta_ros.classes import Classes
from tta_ros.models.making import new_model, save_model
from tta_ros.teacher.flow import Motion


def kernels(segmenter, rgb):
    """From the network's input to the mask. Views launch nothing."""
    segmenter.predict(rgb)
    with Operations() as operations:
        segmenter.adapter.start(segmenter._unlearned)()
    return sum(not op.is_view for op, _, _ in operations.calls)


@pytest.mark.parametrize("model", ["starter", "segformer-b0"])
def test_autos_mask_with_its_vote_takes_at_most_half_again_the_frozen_ones_operations(model, tmp_path):
    if model != "starter":
        save_model(*new_model(model, Classes.unnamed(19)), model := tmp_path)
    (shot,) = street("fog", 1)
    auto = taught(Oracle([shot]), model)
    frozen = Segmenter(model, "frozen", "cpu", auto.settings.input_size, precision="float32")
    ours, least = kernels(auto, shot.rgb), kernels(frozen, shot.rgb)
    assert auto.components()
    assert least < ours <= 1.5 * least


def test_the_network_is_under_way_before_the_host_works_out_the_flow(monkeypatch):
    shots, order, origins = street("fog", 2, stride=0.02), [], Motion.origins
    segmenter = taught(Oracle(shots), tiny_model(19))
    segmenter(shots[0].rgb, stamp=1)
    segmenter.network.body.register_forward_hook(lambda *_: order.append("network"))
    monkeypatch.setattr(Motion, "origins", lambda self: order.append("flow") or origins(self))
    with HostReads(order.append):
        segmenter.predict(shots[1].rgb, stamp=1.03)
    assert order[-3:] == ["network", "flow", "cpu"]


def test_a_frame_of_video_waits_for_the_device_for_its_mask_and_every_third_for_its_style():
    shots, waits = street("fog", 7, stride=0.02), []
    segmenter = taught(teacher := Oracle(shots), tiny_model(19))
    segmenter(shots[0].rgb, stamp=1)
    looks = teacher.looks
    with HostReads(waits.append):
        results = [segmenter(shot.rgb, stamp=1 + index / 30) for index, shot in enumerate(shots[1:], 1)]
    assert teacher.looks == looks
    assert all(result.expected_error >= 0 for result in results)
    assert waits == ["cpu"] * (6 + 2)
