import json

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import SMALL, frames, save_profile, save_tiny_segformer

from tta_ros import Segmenter

pytestmark = pytest.mark.skipif(torch.__version__ < "2.9", reason="needs the newer exporter")


def run_onnx(path, rgb):
    """As a program without Python would: from the file's own metadata."""
    session = onnxruntime.InferenceSession(path)
    facts = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    image = ((rgb / 255 - facts["mean"]) / facts["std"]).astype(np.float32)
    return session.run(["mask"], {"image": image.transpose(2, 0, 1)[None]})[0][0], facts


def test_the_chosen_domain_is_exported(cli, tmp_path):
    profile, state = save_profile(Segmenter(method="frozen"), tmp_path / "profile", SMALL), tmp_path / "state"
    segmenter, rgb = Segmenter(input_size=SMALL, profile=profile, precision="float32"), frames("fog")[5]
    for frame in frames("fog") + frames("clear", 4):
        segmenter(frame)
    segmenter.save(state)
    arguments = [
        "export",
        "--state-file",
        state,
        "--profile",
        profile,
        "--input-size",
        "160x96",
        "--out",
        tmp_path / "m",
    ]
    assert "0 (fog), 1 (clear)" in cli(*arguments, status=1)
    assert "0 (fog), 1 (clear)" in cli(*arguments, "--domain", "snow", status=1)
    assert "another profile" in cli(*arguments, "--domain", "0", "--profile", "", status=1)
    cli(*arguments, "--domain", "Fog")
    mask, facts = run_onnx(tmp_path / "m", rgb)
    assert np.mean(mask == segmenter.predict(rgb).mask) > 0.999
    assert np.mean(mask == Segmenter(method="frozen")(rgb).mask) < 0.95
    assert facts["classes"][13] == "car"
    assert "--overwrite" in cli(*arguments, "--domain", "0", status=1)


@pytest.mark.parametrize("method", ["frozen", "tent"])
def test_segformer_is_exported(cli, tmp_path, method):
    segmenter = Segmenter(save_tiny_segformer(tmp_path), method, precision="float32", learning_rate=0.01)
    segmenter(rgb := frames("fog")[0])
    segmenter.save(tmp_path / "state")
    state = ["--state-file", tmp_path / "state"] * (method != "frozen")
    cli("export", "--model", tmp_path, *state, "--input-size", "160x96", "--out", tmp_path / "m.onnx")
    assert np.mean(run_onnx(tmp_path / "m.onnx", rgb)[0] == segmenter.predict(rgb).mask) > 0.999
