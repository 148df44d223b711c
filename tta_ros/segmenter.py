"""One frame's way: style, domain, that domain's norm set, mask, and then learning."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import nn

from tta_ros.config import Settings, parse_size
from tta_ros.domains import state
from tta_ros.domains.bank import Bank
from tta_ros.domains.matcher import CameraTrack, Domain, Matcher
from tta_ros.domains.summary import FrameSummary
from tta_ros.frames.encodings import check_rgb
from tta_ros.methods.guard import Guard
from tta_ros.methods.setup import build_method
from tta_ros.models.card import Size
from tta_ros.runtime.pacing import Pacer
from tta_ros.runtime.pipeline import Pipeline, Pipelines
from tta_ros.storage import Stored


@dataclass(frozen=True)
class Result:
    mask: np.ndarray  # height x width class ids
    confidence: np.ndarray  # height x width, 255 for certain
    domain: int
    domain_name: str
    distance: float  # from the domain's prototype


class _Lesson(NamedTuple):
    pipeline: Pipeline
    track: CameraTrack
    domain: Domain
    style: np.ndarray
    keyframe: FrameSummary | None


class Segmenter:
    """Segments frames and adapts to them. For one thread at a time. docs/settings.md lists the `settings`."""

    @torch.inference_mode(False)
    def __init__(
        self,
        model: str | Path | nn.Module = "starter",
        method: str = "auto",
        device: str = "auto",
        input_size: Size | str | None = None,
        profile: str | Path | None = None,
        **settings: Any,
    ) -> None:
        name = model
        if isinstance(model, nn.Module):
            name, settings["compile"] = type(model).__name__, "off"  # the compiler's process could not load it
        self.settings = Settings.of(
            dict(settings, model=name, method=method, device=str(device), input_size=input_size, profile=profile)
        )
        self.method = build_method(model, self.settings)
        self.classes, self.device = self.method.network.classes, self.method.network.source.device
        self.adapt = True
        self.steps = 0
        self._lesson: _Lesson | None = None
        self.guard = Guard(self.method.bank)
        self.pacer = Pacer(self.settings.target_rate)
        self._pipelines = Pipelines(self.method, parse_size(self.settings.input_size))
        self.reset()

    def __call__(self, rgb: np.ndarray, camera: str = "", stamp: float = 0.0) -> Result:
        """Predict, then learn. Each `camera` is followed on its own. On video, give the frame's `stamp` in seconds."""
        result = self.predict(rgb, camera, stamp)
        self.learn()
        return result

    @torch.inference_mode(False)  # callers wrap inference in it by habit, and it would rule out learning
    def predict(self, rgb: np.ndarray, camera: str = "", stamp: float = 0.0) -> Result:
        """The half of a call that ends with the mask."""
        started, self._lesson = time.perf_counter(), None
        size, look, track = check_rgb(rgb), FrameSummary.of(rgb, stamp), self._cameras[camera]
        pipeline, style = self._pipelines.look(rgb)
        domain = (self.matcher.hold if look.blank else self.matcher.match)(style, track, look)
        self._select(domain, style)
        keyframe = track.is_keyframe(domain, look)
        learns = not look.blank and not track.outlier and self._learns(keyframe)
        try:
            mask, confidence, finite = self.guard.predict(
                partial(pipeline.predict, to_learn=learns), pipeline.predict_frozen, look.blank
            )
        except (RuntimeError, MemoryError) as error:
            if not learns:
                raise
            self._stop_learning(error)  # keeping activations for the backward pass may be what did not fit
            return self.predict(rgb, camera, stamp)
        if not finite:
            self._pipelines.widen()
            return self.predict(rgb, camera, stamp)
        mask, confidence = (cv2.resize(a, size, interpolation=cv2.INTER_NEAREST_EXACT) for a in (mask, confidence))
        self._lesson = _Lesson(pipeline, track, domain, style, look if keyframe else None) if learns else None
        self.pacer.frame_took(time.perf_counter() - started)
        return Result(mask, confidence, domain.id, domain.name, domain.distance(style))

    @torch.inference_mode(False)
    def learn(self) -> None:
        """Learn from the frame last predicted, if it has anything to teach."""
        lesson, self._lesson = self._lesson, None
        if lesson is None:
            return
        started = time.perf_counter()
        try:
            for step in self.method.plan(lesson.domain):
                lesson.pipeline.learn(step)
                self.guard.count_step()
                self.steps += 1
        except (RuntimeError, MemoryError) as error:
            self.guard.roll_back("the learner failed")
            self._stop_learning(error)
        if lesson.keyframe:
            self.matcher.absorb(lesson.style, lesson.track, lesson.keyframe)
        if self.pacer.target_rate:
            self.wait()
            self.pacer.learning_took(time.perf_counter() - started)

    @property
    def domains(self) -> dict[int, str]:
        return {domain.id: domain.name for domain in self.matcher.domains}

    def rename(self, names: Mapping[int, str]) -> None:
        """An id that is not in use yet gets its name when it is."""
        self.matcher.rename(names)

    def warm_up(self, camera_size: Size | None = None, *, compiled: bool = False) -> None:
        """Pay the first frame's costs now. With `compiled`, also wait for the compiler, if it is in use."""
        self._pipelines.warm_up(camera_size, compiled=compiled)

    def wait(self) -> None:
        """On a GPU, `learn` returns while the work goes on. Wait for it, as when timing."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def reset(self) -> None:
        """Forget every domain and everything learned."""
        fixed = self.settings.fixed_domains
        self.matcher = Matcher(fixed or self.settings.max_domains, fixed=bool(fixed))
        self.method.bank.clear()
        self.method.shared.clear()
        self.learner_fault = ""  # why learning stopped by itself, if it did
        self._cameras: dict[str, CameraTrack] = defaultdict(CameraTrack)
        self._lesson = None

    def snapshot(self) -> Stored:
        """What `save` writes. Another thread can write it while this one goes on."""
        if not self.method.bank.working.isfinite().all():
            self.guard.roll_back("non-finite values")
        return state.snapshot(*self._stateful(), self.method.profile_id)

    def save(self, path: str | Path) -> None:
        state.write(self.snapshot(), Path(path).expanduser())

    def load(self, path: str | Path) -> None:
        if state.restore(Path(path).expanduser(), *self._stateful()) not in (None, self.method.profile_id):
            logging.getLogger("tta_ros").warning("%s was learned with another source profile.", path)
            for row in self.method.bank.rows.values():
                self.method.reconsider(self.method.bank.unpack(row))
        self._cameras.clear()
        self._lesson = None

    def _stateful(self) -> tuple[str, str, Matcher, Bank, Bank]:
        method = self.method
        return method.network.fingerprint, Path(self.settings.method).name, self.matcher, method.bank, method.shared

    def _select(self, domain: Domain, style: np.ndarray) -> None:
        if not self.method.per_domain:
            self.method.bank.select(0)
        elif domain.id != self.method.bank.active:
            self.method.bank.select(domain.id)
            self.method.bank.keep_only(self.domains)
        self.method.prepare(domain, style)

    def _learns(self, keyframe: bool) -> bool:
        wanted = self.adapt and not self.learner_fault and (keyframe or self.method.learns_from_repeats)
        return wanted and self.pacer.allows_learning()

    def _stop_learning(self, error: Exception) -> None:
        self.learner_fault = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        logging.getLogger("tta_ros").error("Learning has stopped, and masks go on. %s", self.learner_fault)
