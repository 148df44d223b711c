"""One frame size's buffers and stages: upload, style, prediction and the method's learning steps."""

import logging
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tta_ros.domains.style import measure_style
from tta_ros.errors import ModelError
from tta_ros.methods.base import Method
from tta_ros.models.card import Size
from tta_ros.runtime import compiled, graphs

MAX_SIZES = 8


class Prediction(NamedTuple):
    mask: np.ndarray
    confidence: np.ndarray
    finite: bool


class Pipeline:
    def __init__(self, method: Method, input_size: Size, mask_size: Size) -> None:
        self.method, self.network = method, method.network
        self.input_size, self.mask_size = input_size, mask_size
        self.device = self.network.source.device
        self.image = torch.zeros(1, *input_size[::-1], 3, device=self.device).permute(0, 3, 1, 2)
        self._staging = torch.empty(0, dtype=torch.uint8)
        stages: dict[str, Callable[[], Any]] = {"style": self._style, "infer": partial(self._predict, False)}
        if method.backpropagates_prediction:
            stages["predict"] = partial(self._predict, True)
        self._logits = torch.empty(0)
        self.stages: dict[str, Callable[[], Any]] = stages | {step: partial(self._learn, step) for step in method.steps}
        if self.device.type == "cuda" and method.settings.graphs:
            self.stages = graphs.capture(self.stages, method.bank.working)
        wanted = compiled.is_wanted(method)
        self._compilation = compiled.Compilation(method, self.image, (input_size, mask_size)) if wanted else None

    def look(self, rgb: np.ndarray) -> np.ndarray:
        """Take a frame in, and return its style."""
        if not self._staging.numel():
            self.method.expect(self.input_size)
        self.take_compiled()
        if self._staging.shape != rgb.shape:
            self._staging = torch.empty(rgb.shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.copyto(self._staging.numpy(), rgb)
        self.image.copy_(self.network.preprocess(self._staging.to(self.device, non_blocking=True), self.input_size))
        return self.stages["style"]().cpu().numpy()

    def predict(self, *, to_learn: bool) -> Prediction:
        return self._download(self.stages["predict" if to_learn and "predict" in self.stages else "infer"]())

    @torch.no_grad()
    def predict_frozen(self) -> Prediction:
        """Rarely needed, so not captured."""
        return self._download(self.pack(self.network(self.image)))

    def take_compiled(self, *, wait: bool = False) -> None:
        if self._compilation and not self._compilation.over and (stage := self._compilation.poll(wait=wait)):
            self.stages["infer"] = stage

    def learn(self, step: str) -> None:
        self.stages[step]()

    @torch.no_grad()
    def _style(self) -> Tensor:
        return measure_style(self.network, self.image)

    def _predict(self, with_gradients: bool) -> Tensor:
        with torch.set_grad_enabled(with_gradients):
            self._logits = self.method.predict(self.image)
        return self.pack(self._logits.detach())

    @torch.enable_grad()
    def _learn(self, step: str) -> None:
        getattr(self.method, step)(self.image, self._logits)

    def pack(self, logits: Tensor) -> Tensor:
        """Mask, confidence and a health flag in one tensor, for one transfer."""
        logits = logits.contiguous(memory_format=torch.channels_last)
        mask = self.network.enlarge(logits, self.mask_size).max(1).indices
        confidence = self.network.enlarge(255 * logits.softmax(1).amax(1, keepdim=True), self.mask_size).round()
        finite = (logits.sum() + self.method.bank.working.sum()).isfinite()
        return torch.cat([part.flatten().to(torch.uint8) for part in (mask, confidence, finite)])

    def _download(self, packed: Tensor) -> Prediction:
        values = packed.cpu().numpy()
        mask, confidence = values[:-1].reshape(2, *self.mask_size[::-1])
        return Prediction(mask, confidence, bool(values[-1]))


class Pipelines:
    """A pipeline for each recent frame size."""

    def __init__(self, method: Method, input_size: Size | None) -> None:
        self._method, self._input_size = method, input_size
        self._cached = lru_cache(MAX_SIZES)(partial(Pipeline, method))

    def look(self, rgb: np.ndarray) -> tuple[Pipeline, np.ndarray]:
        pipeline = self._for_camera((rgb.shape[1], rgb.shape[0]))
        style = pipeline.look(rgb)
        if np.isfinite(style).all():
            return pipeline, style
        self.widen()
        return self.look(rgb)

    def warm_up(self, camera_size: Size | None, *, compiled: bool) -> None:
        pipeline = self._for_camera(camera_size or self._input_size or self._method.network.card.input_size)
        if compiled:
            pipeline.take_compiled(wait=True)
        graphs.rehearse({name: pipeline.stages[name] for name in ("style", "infer")}, self._method.bank.working)

    def widen(self) -> None:
        """The unadapted model gave non-finite values: an overflow if it runs in float16, else a broken model."""
        network = self._method.network
        if network.precision != torch.float16:
            raise ModelError("the model gives non-finite values even unadapted: its weights are damaged")
        logging.getLogger("tta_ros").warning("This model overflows in float16: going on in float32.")
        network.place(network.source.device, torch.float32)
        self._cached.cache_clear()

    def _for_camera(self, size: Size) -> Pipeline:
        # Masks are made at the network's size at most, and enlarged as ids: all classes at 1080p would cost more.
        input_size = self._method.network.card.fit(size, self._input_size)
        return self._cached(input_size, (min(size[0], input_size[0]), min(size[1], input_size[1])))
