"""The small network that reads classes off the backbone's tokens."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta_ros.storage import Stored

HIDDEN = 256
CELLS = 4  # along each side of a patch
_PREFIX = "head/"


class Head(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, width: int, classes: Sequence[str], backbone: str) -> None:
        """`backbone` is the fingerprint of the weights that it is fitted to."""
        super().__init__()
        self.classes, self.backbone = tuple(classes), backbone
        self.register_buffer("mean", torch.zeros(width, 1, 1))
        self.register_buffer("std", torch.ones(width, 1, 1))
        self.project = nn.Conv2d(width, HIDDEN, 1)
        self.neighbours = nn.Conv2d(HIDDEN, HIDDEN, 3, padding=1, groups=HIDDEN)
        self.classify = nn.Conv2d(HIDDEN, len(classes), 1)
        self.refine = nn.Conv2d(HIDDEN, len(classes) * CELLS**2, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        """A class for each patch, which rare classes can learn from few frames, and then its edges within the patch."""
        hidden = self.project((tokens - self.mean) / self.std)
        coarse = F.interpolate(self.classify(hidden), scale_factor=CELLS, mode="bilinear")
        return coarse + F.pixel_shuffle(self.refine(F.gelu(hidden + self.neighbours(hidden))), CELLS)

    def added_to(self, stored: Stored) -> Stored:
        arrays = {_PREFIX + name: value.cpu().half().numpy() for name, value in self.state_dict().items()}
        facts = {"head": {"classes": self.classes, "backbone": self.backbone}}
        return stored._replace(facts=stored.facts | facts, arrays=stored.arrays | arrays)

    @classmethod
    def found_in(cls, stored: Stored) -> "Head | None":
        if "head" not in stored.facts:
            return None
        head = cls(len(stored.arrays[f"{_PREFIX}mean"]), **stored.facts["head"])
        head.load_state_dict({name: torch.tensor(stored.arrays[_PREFIX + name]) for name in head.state_dict()})
        return head.eval().requires_grad_(False)
