import socket

import pytest
from helpers import save_tiny_segformer
from huggingface_hub import constants, hf_api
from safetensors.torch import load_file
from torch import save

from tta_ros.errors import ModelError
from tta_ros.models import hub
from tta_ros.models.loading import load_network


@pytest.fixture
def silent_hub(monkeypatch):
    """It takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = f"http://127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub, "PATIENCE", 0.2)
        server.setblocking(False)
        yield server


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--acme--roads", "0" * 40
    save_tiny_segformer(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    return repository / "snapshots" / commit


@pytest.mark.parametrize("pickled", [False, True])
def test_a_cached_model_asks_nothing_of_the_hub(snapshot, silent_hub, pickled):
    fingerprint = load_network(snapshot)[0].fingerprint
    if pickled:
        save(load_file(snapshot / "model.safetensors"), snapshot / "pytorch_model.bin")
        (snapshot / "model.safetensors").unlink()
    assert load_network("acme/roads")[0].fingerprint == fingerprint
    with pytest.raises(BlockingIOError):
        silent_hub.accept()


@pytest.mark.parametrize("name", ["acme/rivers", "acme/roads"])
def test_a_model_that_is_absent_or_cut_short_gives_up_on_a_silent_hub(snapshot, silent_hub, name):
    (snapshot / "model.safetensors").unlink()
    with pytest.raises(ModelError, match=r"could not be downloaded.*timed out"):
        hub.locate(name, "model.safetensors")
    silent_hub.accept()[0].close()
