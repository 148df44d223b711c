"""Compound domain knowledge (Song et al., RA-L 2023), reconstructed: a norm set and an optimiser for each domain."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.domains.style import measure_style
from tta_ros.methods.fisher import fisher_penalty
from tta_ros.methods.losses import gradient, reliable_entropy
from tta_ros.methods.optimisers import adam
from tta_ros.methods.tent import Tent


class Compound(Tent):
    per_domain = True
    default_rate = 1e-4

    def learn(self, image: Tensor, logits: Tensor) -> None:
        loss, reliable = reliable_entropy(logits)
        grad = gradient(loss + fisher_penalty(self), self.norm_set)
        # Adam would cancel a steady weight on the loss, so it goes on the step.
        adam(self.state["norm_set"], grad, self.state, self.rate * self.similarity(image), when=reliable.any())

    @torch.no_grad()
    def similarity(self, image: Tensor) -> Tensor | float:
        """The cosine between the frame's and the source's means and deviations: far domains learn slowly."""
        if not (self.profile and self.settings.similarity_weight):
            return 1.0
        frame, source = (
            torch.cat([s[0], s[1].sqrt()]) for s in (measure_style(self.network, image), self.profile.style)
        )
        return F.cosine_similarity(frame, source, dim=0).clamp_min(0)
