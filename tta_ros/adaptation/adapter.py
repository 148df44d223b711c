"""What the segmenter asks of a method. As it stands, the network with nothing learned."""

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tta_ros.adaptation.guard import Guard
from tta_ros.adaptation.pacing import Pacer
from tta_ros.adaptation.view import View
from tta_ros.config import Settings
from tta_ros.errors import ModelError, first_line
from tta_ros.inference.device import raise_if_lost
from tta_ros.inference.masks import MaskMaker, Prediction
from tta_ros.inference.parameters import AdaptedParams, adapted_logits
from tta_ros.inference.predictor import Predictor
from tta_ros.models.card import Size
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile
from tta_ros.storage import Stored


class Report(NamedTuple):
    """How far a domain's masks depart from the frozen network's."""

    strength: float
    reason: str = ""  # why, if the strength is 0
    vote: float = 0.0  # the teacher's share of the joint logits


class Adapter:
    learns = False
    per_domain = False
    learns_from_repeats = True  # else only from keyframes
    frame_statistics = False
    uses_teacher = False

    def __init__(
        self, network: Network, settings: Settings, profiles: Mapping[str, Profile], *, background: bool = False
    ) -> None:
        """With `background`, all that can be done beside the caller's thread is."""
        self.network, self.settings, self.profiles, self.background = network, settings, profiles, background
        self.guard, self.pacer = Guard(), Pacer(settings.target_rate)
        self.steps = 0
        self.fault = ""  # why learning stopped by itself, if it did
        self.unadapted = AdaptedParams(network.source)
        self.build_stages()

    def build_stages(self) -> None:
        self.predictor = Predictor(
            self.network, self.settings, frame_statistics=self.frame_statistics, background=self.background
        )
        self.make_mask = MaskMaker(self.network, self.predictor.graphs)

    def fall_back_to_float32(self) -> None:
        """The unadapted model gave non-finite values: an overflow if it runs in float16, else a broken model."""
        if self.network.precision != torch.float16:
            raise ModelError("the model gives non-finite values even unadapted: its weights are damaged")
        logging.getLogger("tta_ros").warning("This model overflows in float16: going on in float32.")
        self.wait()
        self.network.place(self.network.source.device, torch.float32)
        self.build_stages()

    @property
    def teacher_status(self) -> str:
        return "unused"

    @property
    def backends(self) -> dict[str, str]:
        stages = (self.predictor.style, self.predictor.logits)
        return {stage.name: stage.backend for stage in stages} | {"mask": self.make_mask.backend}

    def warm_up(self, image: Tensor, mask_size: Size, *, wait: bool) -> None:
        logits = self.predictor.logits.warm_up(image, *self.unadapted.tensors, wait=wait)
        self.make_mask(logits, mask_size, real=False)

    def style(self, image: Tensor, *, real: bool) -> np.ndarray:
        while not np.isfinite(style := self.predictor.style(image, real=real).cpu().numpy()).all():
            self.fall_back_to_float32()
        return style

    def consult(self, view: View) -> Mapping[str, float]:
        """Before the frame is matched. Returns what the teacher has newly said about this camera's weather."""
        return {}

    def schedule(self, view: View) -> None:
        """Once the frame is started: is it `shown` to the teacher, and does it stay a `keyframe`?"""

    def start(self, views: Sequence[View]) -> Callable[[], list[Prediction]]:
        """Set the device to work on matched frames. The host is free until it calls the result for the masks."""
        logits = self.logits(views, [self.unadapted] * len(views))
        return lambda: [
            self.make_mask(each, view.mask_size, real=view.usable) for view, each in zip(views, logits, strict=True)
        ]

    def logits(self, views: Sequence[View], params: Sequence[AdaptedParams]) -> list[Tensor]:
        """Neighbours of one size and with the same parameters are one batch, where that is faster."""
        results: list[Tensor] = []
        pairs = zip(views, params, strict=True)
        for (shared, _), group in groupby(
            pairs, lambda pair: (pair[1], pair[0].input_size if self.predictor.batches else pair[0])
        ):
            batch = [view for view, _ in group]
            images = batch[0].image if len(batch) == 1 else torch.cat([view.image for view in batch])
            results += self.predictor(images, shared, real=all(view.usable for view in batch)).split(1)
        return results

    def predict_frozen(self, view: View) -> Prediction:
        """Rarely needed, so always eager."""
        return self.make_mask(self.network(view.image), view.mask_size, real=False)

    def learn(self, view: View) -> None:
        """Called with every frame, once its mask is out."""

    def stop_learning(self, error: Exception) -> None:
        raise_if_lost(self.network.source.device)
        self.fault = f"{type(error).__name__}: {first_line(error)}"
        logging.getLogger("tta_ros").error("Learning has stopped, and masks go on. %s", self.fault)

    def report(self, domain: int) -> Report:
        return Report(1.0) if self.learns or self.frame_statistics else Report(0.0, "the method does not adapt")

    def expected_error(self, view: View, prediction: Prediction) -> float:
        return math.nan

    def components(self, view: View) -> dict[str, np.ndarray]:
        """The masks that went into this frame's, where there is more than one."""
        return {}

    def network_in(self, domain: int) -> Callable[[Tensor], Tensor]:
        """From image to logits, as it stands in that domain."""
        return partial(
            adapted_logits, self.network, norm_set=self.network.source, frame_statistics=self.frame_statistics
        )

    def keep_only(self, domains: Collection[int]) -> None:
        """The others were merged or evicted."""

    def clear(self) -> None:
        self.fault = ""

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its part of the state file: a copy that stays as it is while learning goes on."""
        return {}, {}

    def restore(self, stored: Stored) -> None:
        """All or nothing."""

    def wait(self) -> None:
        """Until nothing goes on in the background."""

    def close(self) -> None:
        """End its threads."""


class FrameNorm(Adapter):
    """BatchNorm on the frame's own statistics."""

    frame_statistics = True
