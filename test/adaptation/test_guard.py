from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import frames, tiny_model, tiny_segmenter

from tta_ros import Segmenter
from tta_ros.domains.bank import STEPS_BETWEEN_MARKS
from tta_ros.errors import ModelError

CLEAR = frames("clear")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [(lambda s: s["norm_set"].fill_(torch.nan), "non-finite"), (lambda s: s["power"].fill_(torch.inf), "non-finite"),
     (lambda s: s["norm_set"][1].fill_(1e3), "collapsed")],
)  # fmt: skip
def test_a_damaged_domain_rolls_back_to_its_last_good_state(damage, reason):
    segmenter = tiny_segmenter("compound", learning_rate=0.003)
    for _ in range(STEPS_BETWEEN_MARKS):
        segmenter(CLEAR[0])
    good, mask = segmenter.adapter.method.bank.working.clone(), segmenter.predict(CLEAR[0]).mask
    damage(segmenter.adapter.method.state)
    assert np.array_equal(segmenter.predict(CLEAR[0]).mask, mask)
    assert segmenter.adapter.method.bank.working.equal(good)
    assert not good.equal(segmenter.adapter.method.bank.initial)
    assert (segmenter.guard.rollbacks, reason in segmenter.guard.last_rollback) == (1, True)


def test_one_class_is_no_collapse_where_the_frozen_model_agrees():
    model = tiny_model()
    model[6].bias.data[2] = 100
    segmenter = Segmenter(model, "tent")
    assert all((segmenter(rgb).mask == 2).all() for rgb in CLEAR)
    assert segmenter.guard.rollbacks == 0


@pytest.mark.parametrize("where", ["backward", "forward"])
def test_masks_go_on_when_the_learner_runs_out_of_memory(where):
    class Greedy(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, grad: torch.empty(2**60))

    def hog(module, inputs, output):
        if output.requires_grad:
            return Greedy.apply(output) if where == "backward" else torch.empty(2**60)

    model = tiny_model()
    model[6].register_forward_hook(hog)
    segmenter, norm = Segmenter(model, "tent"), Segmenter(tiny_model(), "norm")
    assert all(np.array_equal(segmenter(rgb).mask, norm(rgb).mask) for rgb in CLEAR[:3])
    assert "alloc" in segmenter.learner_fault


def test_float16_overflow_falls_back_to_float32():
    model = tiny_model()
    model[3].weight.data *= 1e5
    segmenter = Segmenter(model, precision="float16")
    agree = segmenter(CLEAR[0]).mask == Segmenter(model, "frozen", precision="float32")(CLEAR[0]).mask
    assert agree.mean() > 0.99


def test_damaged_weights_are_an_error():
    model = tiny_model()
    model[6].weight.data[0] = torch.nan
    with pytest.raises(ModelError, match="non-finite"):
        Segmenter(model)(CLEAR[0])


def test_a_parked_or_covered_camera_teaches_nothing_and_opens_nothing(tiny_profile):
    segmenter, random = tiny_segmenter(profile=tiny_profile), np.random.default_rng(0)
    for rgb in CLEAR:
        segmenter(rgb)
    segmenter(CLEAR[0])
    steps, state = segmenter.steps, segmenter.adapter.store.states[0]
    for base in [CLEAR[0]] * 150 + [np.full_like(CLEAR[0], level) for level in (0, 12, 255) for _ in range(20)]:
        assert segmenter((base + random.normal(0, 2, base.shape)).clip(0, 255).astype(np.uint8)).domain == 0
    assert (segmenter.steps, segmenter.domains) == (steps, {0: "clear"})
    assert segmenter.adapter.store.states[0] is state


@pytest.mark.parametrize(("value", "reason"), [(torch.nan, "non-finite"), (1e3, "collapsed")])
def test_auto_goes_back_to_the_last_parameters_that_made_a_sound_mask(tiny_profile, value, reason):
    segmenter = tiny_segmenter(profile=tiny_profile)
    for rgb in CLEAR[:5]:
        segmenter(rgb)
    store, mask = segmenter.adapter.store, segmenter.predict(rgb).mask
    good = store.states[0]
    shifts = torch.tensor([[0], [value]])
    store.publish(
        0, replace(good, params=replace(good.params, norm_set=good.params.norm_set + shifts), strength=1), after=good
    )
    assert np.array_equal(segmenter.predict(rgb).mask, mask)
    assert store.states[0] is good
    assert (segmenter.guard.rollbacks, reason in segmenter.guard.last_rollback) == (1, True)
