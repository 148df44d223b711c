"""The yardstick for speed: the library's own model in eager float32, frozen or with TENT, as one would write it."""

from dataclasses import asdict, replace

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from tta_ros.config import Settings, parse_size
from tta_ros.inference.device import choose_device
from tta_ros.methods.losses import entropy
from tta_ros.models.loading import read_model
from tta_ros.models.network import logits_of
from tta_ros.segmenter import Segmenter


def plain_version(settings: Settings) -> "Plain | Segmenter":
    """Other methods are timed against themselves, in eager float32."""
    if settings.method in ("frozen", "tent"):
        return Plain(settings)
    return Segmenter(**asdict(replace(settings, precision="float32", graphs=False, compile="off")))


class Plain:
    def __init__(self, settings: Settings) -> None:
        body, self._card, _ = read_model(settings.model)
        self.device, self._input_size = choose_device(settings.device), parse_size(settings.input_size)
        self._model = body.get_submodule("model").to(self.device).eval().requires_grad_(False)
        self._learns = settings.method == "tent"
        self.steps = 0
        if self._learns:
            norms = [layer for layer in self._model.modules() if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm)]
            for norm in norms:
                norm.requires_grad_(True)
                norm.register_forward_pre_hook(_use_frame_statistics)
            self._optimiser = torch.optim.Adam([p for norm in norms for p in norm.parameters()], 1e-4)

    def predict(self, rgb: np.ndarray, stamp: float) -> np.ndarray:
        size = (rgb.shape[1], rgb.shape[0])
        input_size = self._card.fit(size, self._input_size)
        pixels = torch.from_numpy(cv2.resize(rgb, input_size)).to(self.device) / 255
        image = (pixels - pixels.new_tensor(self._card.mean)) / pixels.new_tensor(self._card.std)
        self._logits = logits_of(self._model(image.permute(2, 0, 1)[None].contiguous()))
        mask = F.interpolate(self._logits.detach(), input_size[::-1], mode="bilinear").max(1).indices[0]
        return cv2.resize(mask.byte().cpu().numpy(), size, interpolation=cv2.INTER_NEAREST)

    def learn(self) -> None:
        if self._learns:
            entropy(self._logits).mean().backward()
            self._optimiser.step()
            self._optimiser.zero_grad()
            self.steps += 1


def _use_frame_statistics(norm: nn.Module, inputs: tuple[torch.Tensor]) -> None:
    norm.train(inputs[0].shape[2:].numel() > 1)
