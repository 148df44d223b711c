"""Tensors that claim to be on a GPU and hold no values. They refuse CPU operands, and follow CUDA's autocast."""

from contextlib import contextmanager
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from helpers import TINY_SEGFORMER, frames, tiny_model
from inference.stand_in import Operations, aten, tensors_in
from torch import nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode

from tta_ros.adaptation.auto import judge
from tta_ros.adaptation.auto.keyframe import Keyframe, TaughtKeyframe
from tta_ros.adaptation.auto.learner import Learner
from tta_ros.adaptation.auto.passes import Passes
from tta_ros.adaptation.auto.state import DomainState, Source, Statistics
from tta_ros.adaptation.in_line import LearningPass
from tta_ros.adaptation.setup import BY_NAME
from tta_ros.adaptation.view import View
from tta_ros.calibration import calibrate
from tta_ros.config import Settings
from tta_ros.domains.style import measure_style
from tta_ros.inference.masks import MaskMaker, Vote
from tta_ros.methods.base import Method
from tta_ros.models.loading import load_network
from tta_ros.models.segformer import SegFormer
from tta_ros.teacher.head import Head
from tta_ros.teacher.teacher import Teacher

CUDA, SIZE = torch.device("cuda", 0), (64, 64)
RGB = np.zeros((80, 96, 3), np.uint8)
pytestmark = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a build of PyTorch for CUDA")


class MadeUpValues(TorchFunctionMode):
    """Answers the host's reads. Gradients are zero: autograd would start a thread for the real device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.autograd.grad:
            return [torch.zeros_like(each) for each in tensors_in(args[1])]
        if args and isinstance(args[0], FakeTensor):
            if function in (torch.Tensor.__bool__, torch.Tensor.__float__):
                return getattr(0.5, function.__name__)()
            if function is torch.Tensor.numpy:
                assert not args[0].is_cuda
                return np.zeros(args[0].shape, np.uint8)
        return function(*args, **(kwargs or {}))


@contextmanager
def on_fake_gpu(monkeypatch, *modules):
    monkeypatch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
    monkeypatch.setattr(FakeTensor, "tolist", lambda self: np.full(self.shape, 0.5).tolist())
    with FakeTensorMode(allow_non_fake_inputs=True), MadeUpValues(), torch.no_grad():
        for layer in (layer for module in modules for layer in module.modules()):
            for held in (layer._parameters, layer._buffers):
                held.update({name: moved(tensor) for name, tensor in held.items() if tensor is not None})
        yield


def moved(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CUDA)


def half_network(model, weights_learn=False):
    """With its profile."""
    network, _ = load_network(model)
    profile = calibrate(network, frames("clear", 1), SIZE)
    network.place(torch.device("cpu"), torch.float16, weights_learn=weights_learn)
    return network, profile


def moved_profile(profile):
    return replace(profile, **{each.name: moved(getattr(profile, each.name)) for each in fields(profile)[:-1]})


def upload(network):
    return network.preprocess(torch.empty(RGB.shape, dtype=torch.uint8, device=CUDA), SIZE)


def test_a_fake_gpu_refuses_an_operand_on_the_cpu(monkeypatch):
    with on_fake_gpu(monkeypatch), pytest.raises(RuntimeError, match="devices"):
        torch.ones(3, device=CUDA) + torch.ones(3)


@pytest.mark.parametrize("name", [name for name, kind in BY_NAME.items() if issubclass(kind, Method)])
def test_no_published_method_has_an_operand_on_the_cpu(name, monkeypatch):
    network, profile = half_network(tiny_model(), BY_NAME[name].weights_learn)
    monkeypatch.setattr("tta_ros.methods.cotta.SCALES", (0.5, 1.0))
    with on_fake_gpu(monkeypatch, network):
        method = BY_NAME[name](network, moved_profile(profile), Settings(pseudo_labels="calibrate,ensemble,balance"))
        logits, *_ = [step() for step in LearningPass(method, upload(network)).steps.values()]
    assert (logits.device, logits.dtype) == (CUDA, torch.float32)


class Tokens:
    device = CUDA

    def upload(self, rgb, size):
        return torch.empty(rgb.shape, device=CUDA)

    def tokens(self, pixels):
        return torch.empty(1, 8, 3, 3, device=CUDA)


@pytest.mark.parametrize("taught", [True, False])
def test_auto_has_no_operand_on_the_cpu(taught, monkeypatch):
    network, profile = half_network(tiny_model(19))
    head = Head(8, network.classes.names, "").requires_grad_(False)
    monkeypatch.setattr(Head, "to", lambda self, device: self)  # fake parameters cannot be moved twice
    with on_fake_gpu(monkeypatch, network, head):
        teacher, profile = Teacher(Tokens(), head, None, network.classes.names), moved_profile(profile)
        view = View("", RGB, None, None, upload(network), None, True, 0, type("Domain", (), {"id": 0}))
        opinion, state, learner = teacher(RGB, SIZE).logits, DomainState.fresh(network), Learner(Passes(network, ()), 0)
        keyframe = TaughtKeyframe(view, teacher, SIZE, opinion) if taught else Keyframe(view)
        monkeypatch.setattr(judge, "vote_share", lambda _: 0.5)  # fake tensors have no values to earn it with
        monkeypatch.setattr(judge, "steadier_strength", lambda *_: 1.0)
        state, work = learner.learn(state, Source("clear", Statistics(profile.moments, profile.products)), keyframe)
        vote = Vote(opinion, np.zeros((5, *opinion.shape[2:]), np.float32), teacher.roles) if taught else None
        mask = MaskMaker(network, ())(network(view.image), SIZE, vote).mask
        results = (*state.params.tensors, measure_style(network, view.image))
    assert (work, mask.shape) == (2, SIZE)
    assert {(result.device, result.dtype) for result in results} == {(CUDA, torch.float32)}


@pytest.mark.parametrize(
    ("make", "kinds"),
    [
        (lambda: SegFormer(TINY_SEGFORMER), {aten.native_layer_norm}),
        (
            lambda: tiny_model(norm=lambda width: nn.GroupNorm(2, width)).append(nn.Upsample(None, 2, "bilinear")),
            {aten.native_group_norm, aten.upsample_bilinear2d},
        ),
    ],
    ids=["layer norm", "group norm and upsampling"],
)
def test_activations_stay_at_16_bits_under_cudas_autocast(make, kinds, monkeypatch):
    network, _ = half_network(make())
    with on_fake_gpu(monkeypatch, network):
        image = upload(network)
        with Operations() as operations:
            network(image)
    seen = {(op.overloadpacket, inputs[0].dtype) for op, inputs, _ in operations.calls if op.overloadpacket in kinds}
    assert seen == {(kind, torch.float16) for kind in kinds}
