"""A model whose weights can all learn."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta_ros.models.body import Body
from tta_ros.models.card import Card


class TrainableModel(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, body: Body, card: Card, precision: torch.dtype) -> None:
        super().__init__()
        assert card.classes
        self.body, self.card, self.classes, self.precision = body.float(), card, card.classes, precision
        for name, values in (("mean", card.mean), ("std", card.std)):
            self.register_buffer(name, 255.0 * torch.tensor(values).view(3, 1, 1), persistent=False)
        self.eval()  # a few crops are too few for BatchNorm: a trained model keeps its statistics

    def forward(self, frames: Tensor) -> Tensor:
        """Batch x height x width x 3 bytes to small float32 logits, in mixed precision."""
        images = (frames.permute(0, 3, 1, 2) - self.mean) / self.std
        reduced = self.precision != torch.float32
        with torch.autocast(images.device.type, self.precision if reduced else None, reduced):
            return self.body(images).float()

    def upsample(self, maps: Tensor, shape: tuple[int, ...]) -> Tensor:
        return F.interpolate(maps, shape, mode="bilinear", align_corners=self.card.align_corners)
