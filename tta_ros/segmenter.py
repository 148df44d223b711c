"""One frame's way: style, domain, that domain's parameters, the teacher's vote, the mask, and then learning."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from torch import nn

from tta_ros.adaptation.guard import Guard
from tta_ros.adaptation.pacing import Pacer
from tta_ros.adaptation.setup import build_adapter, fitted_to
from tta_ros.adaptation.view import View, mask_size
from tta_ros.cameras import CameraState, IgnoreMask, take_own_settings
from tta_ros.classes import IGNORE
from tta_ros.config import Settings, parse_size
from tta_ros.domains import records, state
from tta_ros.domains.matcher import CameraTrack, Matcher
from tta_ros.domains.summary import FrameSummary
from tta_ros.errors import StateError
from tta_ros.frames.encodings import check_rgb
from tta_ros.inference.device import URGENT, Stream
from tta_ros.inference.heap import Trimmer
from tta_ros.inference.masks import Prediction
from tta_ros.models.card import Size
from tta_ros.storage import Stored


class Input(NamedTuple):
    rgb: np.ndarray
    camera: str = ""
    stamp: float = 0.0  # seconds; 0 for a still
    skipped: int = 0  # frames of this camera that were dropped just before it
    late: bool = False


@dataclass(frozen=True)
class Result:
    mask: np.ndarray  # height x width class ids; 255 where the vehicle sees itself
    confidence: np.ndarray  # height x width, 255 for certain
    domain: int
    domain_name: str
    distance: float  # from the domain's prototype
    condition: str
    status: str  # ok, degraded or unusable
    reason: str
    expected_error: float  # the share of wrong pixels; NaN without a teacher
    strength: float  # of the adaptation in this domain
    strength_reason: str  # why, if it is 0

    @property
    def caption(self) -> str:
        return f"{self.domain_name} - {self.status}: {self.reason}" if self.reason else self.domain_name


class Segmenter:
    """Segments frames and adapts to them. For one thread at a time. docs/settings.md lists the `settings`."""

    def __init__(
        self,
        model: str | Path | nn.Module = "starter",
        method: str = "auto",
        device: str = "auto",
        input_size: Size | str | None = None,
        profile: str | Path | None = None,
        *,
        background: bool = False,
        **settings: Any,
    ) -> None:
        """With `background`, `auto` loads, looks and learns on threads of its own, until `close`."""
        name, own = model, take_own_settings(settings)
        if isinstance(model, nn.Module):
            name, settings["compile"] = type(model).__name__, "off"  # the compiler's process could not load it
        self.settings = Settings.of(
            dict(settings, model=name, method=method, device=str(device), input_size=input_size, profile=profile)
        )
        pictures = {"": self.settings.ignore_mask, **own["ignore_mask"]}
        self._ignore_masks = {camera: IgnoreMask(path) for camera, path in pictures.items() if path}
        self.adapter = build_adapter(model, self.settings, own["profile"], background=background)
        self.network = self.adapter.network
        self.classes, self.device = self.network.classes, self.network.source.device
        fixed = self.settings.fixed_domains
        self.matcher = Matcher(fixed or self.settings.max_domains, fixed=bool(fixed))
        self.adapt = True
        self._stream, self._trimmer = Stream(self.device, URGENT), Trimmer()
        self._cameras: dict[str, CameraState] = {}
        self._unlearned: list[View] = []

    def __call__(self, rgb: np.ndarray, camera: str = "", stamp: float = 0.0) -> Result:
        """Predict, then learn. Each `camera` is followed on its own. On video, give the frame's `stamp` in seconds."""
        result = self.predict(rgb, camera, stamp)
        self.learn()
        return result

    def predict(self, rgb: np.ndarray, camera: str = "", stamp: float = 0.0) -> Result:
        """The half of a call that ends with the mask."""
        return self.predict_batch([Input(rgb, camera, stamp)])[0]

    def predict_batch(self, frames: Sequence[Input]) -> list[Result]:
        """One frame from each of several cameras."""
        if self._unlearned:  # `learn` was skipped, and it is the one that trims
            self._trimmer.trim_if_due()
        started, self._unlearned = time.perf_counter(), []
        with self._stream.current():
            views = [self._recognise(frame) for frame in frames]
            self.adapter.keep_only(self.domains)
            finish = self.adapter.start(views)
            for view in views:  # while a GPU runs the network
                self._schedule(view)
            predictions = finish()
            while not all(each.finite for each in predictions):
                self.adapter.fall_back_to_float32()
                predictions = self.adapter.start(views)()
        results = [self._result(*each) for each in zip(frames, views, predictions, strict=True)]
        self._unlearned = views
        self.pacer.frame_took(time.perf_counter() - started)
        return results

    def learn(self) -> None:
        """Learn from the frames last predicted, if they have anything to teach."""
        views, self._unlearned = self._unlearned, []
        with self._stream.current():
            for view in views:
                self.adapter.learn(view)
                if view.learns and view.keyframe:
                    self.matcher.absorb(view.style, self._camera(view.camera).track, view.summary)
        self._trimmer.trim_if_due()

    def components(self) -> dict[str, np.ndarray]:
        """Between `predict` and `learn`, if the teacher voted: the `network`'s mask alone, and the `teacher`'s."""
        view = self._unlearned[-1]
        with self._stream.current():
            return {name: _at_camera_size(mask, view, IGNORE) for name, mask in self.adapter.components(view).items()}

    @property
    def domains(self) -> dict[int, str]:
        return {domain.id: domain.name for domain in self.matcher.domains}

    @property
    def backends(self) -> dict[str, str]:
        """What ran each stage last."""
        return self.adapter.backends

    @property
    def batches(self) -> bool:
        """Whether `predict_batch` is faster than a call for each frame."""
        return self.adapter.predictor.batches

    @property
    def guard(self) -> Guard:
        return self.adapter.guard

    @property
    def pacer(self) -> Pacer:
        return self.adapter.pacer

    @property
    def steps(self) -> int:
        return self.adapter.steps

    @property
    def learner_fault(self) -> str:
        """Why learning stopped by itself, if it did."""
        return self.adapter.fault

    def rename(self, names: Mapping[int, str]) -> None:
        """An id that is not in use yet gets its name when it is."""
        self.matcher.rename(names)

    def warm_up(self, camera_size: Size | None = None, *, compiled: bool = False) -> None:
        """Pay the first frame's costs now, if its size is known. With `compiled`, wait for background builds too."""
        self.learn()  # which needs the activations that this would overwrite
        if size := camera_size or parse_size(self.settings.input_size):
            with self._stream.current():
                image = self.adapter.predictor.upload(np.zeros((size[1], size[0], 3), np.uint8))
                self.adapter.predictor.style.warm_up(image, wait=compiled)
                self.adapter.warm_up(image, mask_size(size, (image.shape[3], image.shape[2])), wait=compiled)

    def wait(self) -> None:
        """On a GPU or in the background, `learn` returns while the work goes on. Wait for it, as when timing."""
        self.adapter.wait()
        self._stream.wait()

    def close(self) -> None:
        self.adapter.close()

    def reset(self) -> None:
        """Forget every domain and everything learned. The names that you gave return with their conditions."""
        with self._stream.current():
            self.adapter.clear()
        self.matcher.reset()
        self._cameras, self._unlearned = {}, []

    def snapshot(self) -> Stored:
        """What `save` writes. Another thread can write it while this one goes on."""
        with self._stream.current():
            (facts, arrays), (learned_facts, learned) = records.describe(self.matcher), self.adapter.describe()
        profiles = {camera: profile.fingerprint for camera, profile in self.adapter.profiles.items()}
        facts |= {"method": self._method_name, "profile": profiles.pop("", ""), "profiles": profiles}
        facts |= {"channels": self.network.source.shape[1], **learned_facts}
        return Stored(state.KIND, self.network.fingerprint, facts, arrays | learned, state.FORMAT)

    def save(self, path: str | Path) -> None:
        state.write(self.snapshot(), Path(path).expanduser())

    def load(self, path: str | Path) -> None:
        """Everything is checked before anything changes."""
        stored = state.read(Path(path).expanduser(), self.network.fingerprint, self._method_name)
        if (count := len(records.domains_in(stored))) > self.matcher.capacity:
            raise StateError(f"the {state.KIND} {path} holds {count} domains: raise max_domains to keep them all")
        with self._stream.current():
            self.adapter = fitted_to(stored, self.adapter)
            self.adapter.restore(stored)
            self._stream.wait()
        records.restore(self.matcher, stored)
        self._cameras, self._unlearned = {}, []

    @property
    def _method_name(self) -> str:
        return Path(self.settings.method).name

    def _camera(self, name: str) -> CameraState:
        if name not in self._cameras:
            # Domains are measured against a profile, so a camera with its own shares them with no other.
            track = CameraTrack(source=name if name in self.adapter.profiles else "")
            self._cameras[name] = CameraState(track, self._ignore_masks.get(name) or self._ignore_masks.get(""))
        return self._cameras[name]

    def _recognise(self, frame: Input) -> View:
        check_rgb(frame.rgb)
        camera = self._camera(frame.camera)
        rgb, ignored = camera.ignore_mask.conceal(frame.rgb) if camera.ignore_mask else (frame.rgb, None)
        summary = FrameSummary.of(rgb, frame.stamp)
        usable = camera.quality.inspect(rgb, summary) in ("", "repeated")  # stale, but a picture of the road
        image = self.adapter.predictor.upload(rgb)
        style = camera.style_of(summary, partial(self.adapter.style, image, real=usable))
        view = View(frame.camera, rgb, summary, ignored, image, style, usable, frame.skipped)
        if conditions := self.adapter.consult(view):
            self.matcher.hear(camera.track, conditions)
            camera.quality.hear(conditions)
        view.domain = (self.matcher.match if usable else self.matcher.hold)(style, camera.track, summary)
        view.outlier, view.word = camera.track.outlier, camera.track.doubt.latest
        view.siblings = [domain.id for domain in self.matcher.domains if domain.source == camera.track.source]
        view.keyframe = camera.track.is_keyframe(view.domain, summary)
        return view

    def _schedule(self, view: View) -> None:
        self.adapter.schedule(view)
        wanted = self.adapt and not self.learner_fault and (view.keyframe or self.adapter.learns_from_repeats)
        view.learns = view.usable and not view.outlier and wanted and self.pacer.allows_learning()

    def _result(self, frame: Input, view: View, prediction: Prediction) -> Result:
        domain, report = view.domain, self.adapter.report(view.domain.id)
        expected_error = self.adapter.expected_error(view, prediction)
        status, reason = self._camera(view.camera).quality.grade(expected_error, frame.late)
        return Result(
            _at_camera_size(prediction.mask, view, IGNORE),
            _at_camera_size(prediction.confidence * (status != "unusable"), view, 0, cv2.INTER_LINEAR),
            domain.id,
            domain.name,
            domain.distance(view.style),
            domain.condition,
            status,
            reason,
            expected_error,
            report.strength,
            report.reason,
        )


def _at_camera_size(plane: np.ndarray, view: View, ignored: int, kind: int = cv2.INTER_NEAREST_EXACT) -> np.ndarray:
    plane = cv2.resize(plane, (view.rgb.shape[1], view.rgb.shape[0]), interpolation=kind)
    if view.ignored is not None:
        np.copyto(plane, ignored, where=view.ignored)
    return plane
