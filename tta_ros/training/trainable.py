"""A model whose weights can all learn."""

import torch
from torch import Tensor

from tta_ros.models.body import Body
from tta_ros.models.card import Card
from tta_ros.models.carded import CardedModel


class TrainableModel(CardedModel):
    def __init__(self, body: Body, card: Card, precision: torch.dtype) -> None:
        super().__init__(card, precision)
        assert card.classes
        self.body, self.classes = body.float(), card.classes
        self.eval()  # a few crops are too few for BatchNorm: a trained model keeps its statistics

    def forward(self, frames: Tensor) -> Tensor:
        """Batch x height x width x 3 bytes to small float32 logits, in mixed precision."""
        with self.autocast(frames.device):
            return self.body(self.normalised(frames.permute(0, 3, 1, 2))).float()
