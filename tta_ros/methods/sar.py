"""SAR (Niu et al., ICLR 2023): a sharpness-aware step on reliable pixels, and a reset when entropy collapses."""

import re
from functools import cached_property

import torch
from torch import Tensor

from tta_ros.domains.bank import State
from tta_ros.methods.losses import entropy, entropy_margin, gradient, masked_mean, reliable_entropy
from tta_ros.methods.optimisers import sgd
from tta_ros.methods.tent import Tent

RADIUS = 0.05
COLLAPSE = 0.25  # of the healthy entropy: the profile's, or else the first frame's
_TOP_STAGE = re.compile(r"\b(layer4|stages\.3|encoder\.(block|patch_embeddings|layer_norm)\.3)\b")


class Sar(Tent):
    default_rate = 2.5e-4

    @cached_property
    def learnable(self) -> Tensor:
        return self.network.per_channel([not _TOP_STAGE.search(norm.name) for norm in self.network.norms])

    def initial_state(self) -> State:
        source, zero = self.network.source, torch.zeros(())
        healthy = self.profile.entropy if self.profile else zero
        return {"norm_set": source, "momentum": torch.zeros_like(source), "entropy": zero, "healthy": healthy}

    def learn(self, image: Tensor, logits: Tensor) -> None:
        loss, reliable = reliable_entropy(logits)
        slope = gradient(loss, self.norm_set) * self.learnable
        uphill = (self.norm_set.detach() + RADIUS * slope / (slope.norm() + 1e-12)).requires_grad_()
        entropies = entropy(self.network(image, uphill, frame_statistics=True))
        reliable = reliable & (entropies < entropy_margin(logits))
        loss = masked_mean(entropies, reliable)
        sgd(self.state["norm_set"], gradient(loss, uphill) * self.learnable, self.state, self.rate, reliable.any())
        self._recover(loss.detach(), reliable.any())

    def _recover(self, loss: Tensor, measured: Tensor) -> None:
        average, healthy = self.state["entropy"], self.state["healthy"]
        healthy.copy_(torch.where(healthy > 0, healthy, loss))
        average.lerp_(loss, torch.where(average > 0, 0.1, 1.0) * measured)
        collapsed = measured & (average < COLLAPSE * healthy)
        self.bank.working.copy_(torch.where(collapsed, self.bank.initial, self.bank.working))
