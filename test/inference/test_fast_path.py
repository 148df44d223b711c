"""What CUDA graphs need of a step, proved without a GPU, and then the graphs themselves where there is one."""

import numpy as np
import pytest
import torch
from helpers import drive, frames, save_tiny_segformer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from tta_ros.runtime.pipeline import Pipeline

from tta_ros import Segmenter
from tta_ros.calibration import calibrate
from tta_ros.config import METHODS

aten = torch.ops.aten
HOST_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Tape(TorchDispatchMode):
    """Records operations as a graph capture does: tensors by identity, and every Python value as a constant."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        masks = [x for x in tree_leaves(args[1:]) if torch.is_tensor(x) and x.dtype == torch.bool]
        assert not HOST_TAGS & set(op.tags) or (op is aten.index.Tensor and not masks), f"{op} reads on the host"
        assert op is not aten.lift_fresh.default, "a tensor is made from host data"
        leaves = tree_leaves((args, kwargs))
        self.calls.append((op, [(x.shape, x.dtype) if torch.is_tensor(x) else x for x in leaves]))
        return op(*args, **(kwargs or {}))


def run_stages(pipeline):
    for stage in pipeline.stages.values():
        stage()


@pytest.fixture(scope="module", params=["starter", "segformer", "segformer without a profile"])
def model(request, tmp_path_factory):
    if request.param == "starter":
        return "starter"
    folder = save_tiny_segformer(tmp_path_factory.mktemp("segformer"))
    if request.param == "segformer":
        network = Segmenter(folder, "frozen").network
        calibrate(network, frames("clear", 2)).save(folder / "profile.safetensors", network)
    return folder


@pytest.mark.parametrize("method", METHODS)
def test_every_stage_has_fixed_shapes_and_no_host_reads(model, method):
    segmenter = Segmenter(model, method, "cpu", pseudo_labels="calibrate,ensemble,balance")
    pipeline, tapes = Pipeline(segmenter.adapter.method, (64, 48), (64, 48)), []
    addresses = {name: tensor.data_ptr() for name, tensor in segmenter.adapter.method.state.items()}
    run_stages(pipeline)
    for key, condition in enumerate(("night", "snow")):
        segmenter.adapter.method.bank.select(key)
        pipeline.look(frames(condition, 1)[0])
        with Tape() as tape:
            run_stages(pipeline)
        tapes.append(tape.calls)
    assert len(tapes[0]) > 100
    assert tapes[0] == tapes[1]
    assert addresses == {name: tensor.data_ptr() for name, tensor in segmenter.adapter.method.state.items()}


@pytest.mark.parametrize("step", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x * torch.tensor([2.0])])
def test_the_tape_catches_what_a_graph_cannot_hold(step):
    x = torch.ones(3)
    with pytest.raises(AssertionError, match="host"), Tape():
        step(x)


def agreement(a, b, shots):
    return np.mean([a(shot.rgb).mask == b(shot.rgb).mask for shot in shots])


def test_bfloat16_gives_the_masks_of_float32():
    fast, plain = (Segmenter(method="frozen", precision=precision) for precision in ("bfloat16", "float32"))
    assert agreement(fast, plain, drive("clear", 3)) > 0.995


@needs_cuda
@pytest.mark.parametrize("method", METHODS)
def test_graphs_give_the_masks_of_eager_steps(method):
    graphed, eager = (Segmenter("starter", method, "cuda", precision="float32", graphs=on) for on in (True, False))
    assert agreement(graphed, eager, drive("fog") + drive("night") + drive("fog")) > 0.995
    assert graphed.steps == eager.steps
    assert not graphed.learner_fault


@needs_cuda
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_the_gpus_fast_path_gives_the_masks_of_the_cpu(precision):
    fast, plain = Segmenter(device="cuda", precision=precision), Segmenter(device="cpu", precision="float32")
    assert agreement(fast, plain, drive("clear")) > 0.99
