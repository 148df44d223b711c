"""The backbone with its head and its namer, speaking in the network's classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tta_ros.classes import CITYSCAPES
from tta_ros.errors import ModelError
from tta_ros.inference.stage import Backend, Stage
from tta_ros.models import hub
from tta_ros.models.card import Size
from tta_ros.storage import Stored
from tta_ros.teacher.backbone import DEFAULT, Backbone
from tta_ros.teacher.head import Head
from tta_ros.teacher.namer import Namer

SHIPPED = Path(__file__).parent / "shipped"
SCENERY = tuple(CITYSCAPES)[:11]  # any other class may be somebody on the road


class Opinion(NamedTuple):
    logits: Tensor
    conditions: dict[str, float]  # log-probabilities of the words for the weather; empty without a namer


class Teacher:
    def __init__(
        self, backbone: Backbone, head: Head, namer: Namer | None, classes: Sequence[str],
        backends: Sequence[Backend] = (),
    ) -> None:  # fmt: skip
        """Without `backends`, any thread may call it."""
        self._backbone, self._head, self._namer = backbone, head.to(backbone.device), namer
        self.stage = Stage("teacher", self._look, backends) if backends else self._look
        names, known = _plain(classes), _plain(head.classes)
        rows = [known.index(name) if name in known else len(known) for name in names]
        self._rows = torch.tensor(rows, device=backbone.device)
        roles = [(name not in SCENERY, name not in known) for name in names]
        self.road_users = np.array(roles)[:, 0]
        self.roles = torch.tensor(roles, dtype=torch.float32, device=backbone.device)

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, size: Size) -> Opinion:
        logits, tokens = self.stage(self._backbone.upload(rgb, size))
        return Opinion(logits, self._namer(tokens) if self._namer else {})

    def _look(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self._backbone.tokens(pixels)
        logits = self._head(tokens).nan_to_num(0, 0, 0)  # or it would pass for a fault of the network
        logits = torch.cat([logits, logits.amin(1, keepdim=True)], dim=1)[:, self._rows]
        return logits.contiguous(memory_format=torch.channels_last), tokens


def load_teacher(
    name: str, classes: Sequence[str], profiles: Sequence[Stored], device: torch.device, precision: torch.dtype,
    backends: Sequence[Backend] = (),
) -> Teacher:  # fmt: skip
    """A head and a namer come from the first profile that has one, or else are the shipped ones."""
    head = next(filter(None, map(Head.found_in, profiles)), None) or shipped_head(classes)
    if head is None:
        raise ModelError("the teacher has no head for this model's classes: `tta-ros calibrate` fits one")
    backbone = load_backbone(name, device, precision)
    if head.backbone != backbone.fingerprint:
        advice = "name that one, or fit a head with `tta-ros calibrate --fit-head --teacher`"
        raise ModelError(f"the head was fitted to another teacher than '{name}': {advice}")
    namers = map(Namer.found_in, [*profiles, Stored.read(SHIPPED / "names.safetensors", "namer")])
    namer = next((namer for namer in namers if namer and namer.backbone == backbone.fingerprint), None)
    return Teacher(backbone, head, namer, classes, backends)


def load_backbone(name: str, device: torch.device, precision: torch.dtype) -> Backbone:
    return Backbone(hub.locate(DEFAULT if name == "auto" else name, "model.safetensors"), device, precision)


def shipped_head(classes: Sequence[str]) -> Head | None:
    """It serves a model that has all of Cityscapes' classes, in any order, with or without others."""
    fits = set(CITYSCAPES) <= set(_plain(classes))
    return Head.found_in(Stored.read(SHIPPED / "head.safetensors", "head")) if fits else None


def _plain(names: Sequence[str]) -> list[str]:
    return [" ".join(name.casefold().replace("_", " ").replace("-", " ").split()) for name in names]
