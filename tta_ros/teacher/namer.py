"""The linear layer that reads the condition off the backbone's tokens."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.domains.summary import WET
from tta_ros.storage import Stored

KIND = "namer"
SHIPPED = Path(__file__).parent / "shipped" / "names.safetensors"


def pool(tokens: Tensor) -> Tensor:
    """One vector for a frame, whatever its size."""
    return tokens[0].float().mean((1, 2)).cpu()


class Namer:
    def __init__(self, words: Sequence[str], weight: Tensor, bias: Tensor, backbone: str) -> None:
        """`weight` has a row for each word. `backbone` is the fingerprint of the weights that it is fitted to."""
        self.words, self.weight, self.bias, self.backbone = tuple(words), weight, bias, backbone

    @property
    def conditions(self) -> list[str]:
        return [word for word in self.words if word != WET]

    def __call__(self, tokens: Tensor) -> dict[str, float]:
        """Log-probabilities. The conditions' add up to one; WET's, if it is known, stands apart."""
        logits = self.weight @ pool(tokens) + self.bias
        conditions = torch.tensor([word != WET for word in self.words])
        chances = torch.where(conditions, logits - logits[conditions].logsumexp(0), F.logsigmoid(logits))
        return dict(zip(self.words, chances.tolist(), strict=True))

    def added_to(self, stored: Stored) -> Stored:
        arrays = {"namer/weight": self.weight.numpy(), "namer/bias": self.bias.numpy()}
        facts = {"namer": {"words": self.words, "backbone": self.backbone}}
        return stored._replace(facts=stored.facts | facts, arrays=stored.arrays | arrays)

    @classmethod
    def found_in(cls, stored: Stored) -> "Namer | None":
        if "namer" not in stored.facts:
            return None
        weight, bias = (torch.tensor(stored.arrays[f"namer/{name}"]) for name in ("weight", "bias"))
        return cls(stored.facts["namer"]["words"], weight, bias, stored.facts["namer"]["backbone"])
