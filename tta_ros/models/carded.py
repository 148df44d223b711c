"""What serving and training share: a model with its card's normalisation, number format and upsampling."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta_ros.models.card import Card


class CardedModel(nn.Module):
    pixel_scale: Tensor
    pixel_shift: Tensor

    def __init__(self, card: Card, precision: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.card, self.precision = card, precision
        mean, std = torch.tensor([card.mean, card.std], dtype=torch.float32).view(2, 3, 1, 1)
        self.register_buffer("pixel_scale", 1 / (255 * std), persistent=False)
        self.register_buffer("pixel_shift", -mean / std, persistent=False)

    def normalised(self, images: Tensor) -> Tensor:
        """From values of 0 to 255."""
        return torch.addcmul(self.pixel_shift, images.float(), self.pixel_scale)

    def autocast(self, device: torch.device) -> AbstractContextManager[Any]:
        reduced = self.precision != torch.float32
        return torch.autocast(device.type, self.precision, cache_enabled=False) if reduced else nullcontext()

    def upsample(self, maps: Tensor, shape: Sequence[int]) -> Tensor:
        """To a height and width."""
        return F.interpolate(maps, tuple(shape), mode="bilinear", align_corners=self.card.align_corners)
