"""One domain's model as ONNX."""

import json
import logging
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tta_ros.adaptation.adapter import Adapter
from tta_ros.adaptation.setup import BY_NAME, build_adapter, fitted_to
from tta_ros.config import Settings
from tta_ros.domains import state
from tta_ros.domains.records import domains_in
from tta_ros.errors import ModelError, SettingError, TtaError
from tta_ros.files import write_atomically
from tta_ros.frames.simulation import simulate
from tta_ros.inference import onnxruntime
from tta_ros.methods.base import Method
from tta_ros.models.card import Size
from tta_ros.storage import Stored

OPSET = 18
TOLERANCE = 1e-3  # of the largest logit


def require_onnx() -> None:
    if torch.__version__ < "2.9":
        raise TtaError("export needs PyTorch 2.9 or later: copy the model, profile and state file to a machine with it")
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise TtaError("export needs more libraries: pip install onnx onnxscript onnxruntime")


def open_domain(settings: Settings, state_file: Path | None, wanted: str | None) -> tuple[Adapter, int]:
    """A float32 adapter with the state in place, and the domain's id. The state file says which method."""
    stored = Stored.read(state_file, state.KIND) if state_file else None
    kind = BY_NAME.get(name := stored.facts["method"] if stored else "frozen")  # never a Python file that it names
    if kind is None or (issubclass(kind, Method) and kind.weights_learn):
        raise SettingError(f"{name} is not exported: only built-in methods that need one pass through the network are")
    domains = domains_in(stored) if stored else []
    chosen = _find({domain.id: domain.name for domain in domains}, wanted) if kind.per_domain else 0
    camera = next((domain.source for domain in domains if domain.id == chosen and kind.per_domain), "")
    exact = replace(settings, method=name, device="cpu", precision="float32", teacher="off")
    adapter = build_adapter(exact.model, exact, {camera: exact.profile} if camera and exact.profile else {})
    if state_file and stored:
        profile, learned_with = adapter.profiles.get(camera), stored.facts.get("profiles", {}).get(camera)
        if (learned_with or stored.facts.get("profile")) not in (None, profile.fingerprint if profile else ""):
            raise SettingError(f"{state_file} was learned with another profile: give the --profile that its camera had")
        stored = state.read(state_file, adapter.network.fingerprint, name)
        ours = [facts for facts in stored.facts["domains"] if facts["id"] == chosen]  # the others may be other cameras'
        adapter = fitted_to(stored, adapter)
        adapter.restore(stored._replace(facts=stored.facts | {"domains": ours}))
    return adapter, chosen


def _find(domains: dict[int, str], wanted: str | None) -> int:
    by_id = [id_ for id_ in domains if wanted in (str(id_), None)]
    found = by_id or [id_ for id_, name in domains.items() if name.casefold() == str(wanted).casefold()]
    if len(found) != 1:
        listed = ", ".join(f"{id_} ({name})" for id_, name in domains.items())
        raise SettingError(f"--domain must name one of the state file's domains: {listed or 'it has none'}")
    return found[0]


class _Fixed(nn.Module):
    def __init__(self, adapter: Adapter, domain: int) -> None:
        super().__init__()
        self.network, self.predict = adapter.network, adapter.network_in(domain)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.network.upsample(self.predict(image), image.shape[2:])
        return logits, logits.argmax(1).int()


@torch.no_grad()
def export_onnx(adapter: Adapter, domain: int, size: Size, path: Path) -> float:
    """Returns how far onnxruntime's logits are from PyTorch's, against the largest. Too far, and nothing is written."""
    import onnx

    network = adapter.network
    traced, tried = (network.preprocess(torch.tensor(f.rgb), size).contiguous() for f in simulate(["clear", "fog"], 1))
    fixed = _Fixed(adapter, domain).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for talker in ("torch.onnx", "onnxscript"):
            logging.getLogger(talker).setLevel(logging.ERROR)
        names: dict[str, Any] = {"input_names": ["image"], "output_names": ["logits", "mask"]}
        program = torch.onnx.export(fixed, (traced,), **names, opset_version=OPSET, dynamo=True, verbose=False)
    assert program
    model = program.model_proto
    facts: dict[str, Any] = {"classes": network.classes.names, "colours": network.classes.colours}
    facts |= {"mean": network.card.mean, "std": network.card.std}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    content, expected = model.SerializeToString(), fixed(tried)[0].numpy()
    session = onnxruntime.library().InferenceSession(content, providers=["CPUExecutionProvider"])
    logits = session.run(["logits"], {"image": tried.numpy()})[0]
    error = float(np.abs(logits - expected).max() / np.abs(expected).max())
    if not error < TOLERANCE:
        raise ModelError(f"onnxruntime's logits differ from PyTorch's by {error:.1%}, so nothing was written")
    write_atomically(path, content)
    return error
