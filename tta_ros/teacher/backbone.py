"""DINOv2, frozen: a frame in, its patch tokens out."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from tta_ros.errors import ModelError
from tta_ros.models.card import Card, Size, read_json
from tta_ros.models.weights import fingerprint

DEFAULT = "facebook/dinov2-small"
PATCH = 14
PATCHES = (336, 1008)  # fewer lose poles and people, and more cost too much for what they add
PIXELS_A_PATCH = 147  # of the network's input


class Backbone:
    """Any thread may call it."""

    def __init__(self, folder: Path, device: torch.device, precision: torch.dtype = torch.float32) -> None:
        from transformers import AutoConfig, AutoModel
        from transformers.utils import logging

        kind = read_json(folder / "config.json").get("model_type") if (folder / "config.json").exists() else None
        if kind not in ("dinov2", "dinov2_with_registers"):
            raise ModelError(f"{folder} holds no DINOv2 model, as transformers saves one")
        logging.disable_progress_bar()
        try:
            config: Any = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            config.dtype = torch.float32  # loading makes it every thread's default for a while
            options = {"config": config, "use_safetensors": True, "trust_remote_code": False}
            self._model: Any = AutoModel.from_pretrained(folder, **options).float().eval()
        except Exception as error:  # transformers and safetensors share no base class
            raise ModelError(f"the teacher in {folder} cannot be read: {error}") from error
        self.fingerprint = fingerprint(self._model)
        self.device, self.width = device, 2 * self._model.config.hidden_size
        # DINOv2's few very large activations overflow float16.
        self._precision = torch.bfloat16 if precision == torch.bfloat16 else torch.float32
        self._model.requires_grad_(False).to(device, self._precision)
        self._mean, self._std = 255 * torch.tensor([Card.mean, Card.std], device=device)

    def __call__(self, rgb: np.ndarray, size: Size) -> Tensor:
        return self.tokens(self.upload(rgb, size))

    def upload(self, rgb: np.ndarray, size: Size) -> Tensor:
        """The frame's bytes, at the whole number of patches nearest to that size."""
        columns, rows = (max(1, round(side / PATCH)) for side in size)
        smoothing = cv2.INTER_AREA if columns * PATCH < rgb.shape[1] else cv2.INTER_CUBIC
        pixels = cv2.resize(rgb, (columns * PATCH, rows * PATCH), interpolation=smoothing)
        return torch.from_numpy(pixels).to(self.device)

    @torch.no_grad()
    def tokens(self, pixels: Tensor) -> Tensor:
        """1 x width x rows x columns: the patch tokens three quarters of the way through, and at the end."""
        rows, columns = (side // PATCH for side in pixels.shape[:2])
        image = ((pixels - self._mean) / self._std).permute(2, 0, 1)[None]
        tokens, blocks, kept = self._model.embeddings(image.to(self._precision)), self._model.encoder.layer, []
        for depth, block in enumerate(blocks, 1):
            tokens = block(tokens)
            tokens = tokens[0] if isinstance(tokens, tuple) else tokens  # as releases before 4.56 return it
            if depth in (len(blocks) * 3 // 4, len(blocks)):
                kept.append(self._model.layernorm(tokens[:, -rows * columns :]))
        return torch.cat(kept, dim=2).float().unflatten(1, (rows, columns)).permute(0, 3, 1, 2)


def size_beside(network: Size) -> Size:
    """What the teacher sees beside a network of this input size: the same shape, a little larger, within PATCHES."""
    pixels = network[0] * network[1]
    scale = (np.clip(pixels / PIXELS_A_PATCH, *PATCHES) / pixels) ** 0.5
    width, height = (PATCH * max(1, round(side * scale)) for side in network)
    return width, height
