"""EATA (Niu et al., ICML 2022): TENT on reliable, non-redundant pixels, with a Fisher penalty."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.domains.bank import State
from tta_ros.methods.fisher import fisher_penalty
from tta_ros.methods.losses import entropy, entropy_margin, gradient, masked_mean
from tta_ros.methods.optimisers import sgd
from tta_ros.methods.tent import Tent

REDUNDANCY = 0.4  # the paper's value for 10 classes; its 0.05 for 1,000 would keep one pixel in a hundred


class Eata(Tent):
    default_rate = 2.5e-4

    def initial_state(self) -> State:
        source, classes = self.network.source, len(self.network.classes)
        return {"norm_set": source, "momentum": torch.zeros_like(source), "typical": torch.zeros(classes)}

    def learn(self, image: Tensor, logits: Tensor) -> None:
        entropies, margin, typical = entropy(logits), entropy_margin(logits), self.state["typical"]
        p = logits.detach().softmax(1)
        # `typical` starts at zero, so the first frame passes the second filter whole.
        kept = (entropies < margin) & (F.cosine_similarity(p, typical[None, :, None, None]).abs() < REDUNDANCY)
        loss = masked_mean((margin - entropies.detach()).exp() * entropies, kept) + fisher_penalty(self)
        sgd(self.state["norm_set"], gradient(loss, self.norm_set), self.state, self.rate, when=kept.any())
        mean_kept = (p * kept[:, None]).sum((0, 2, 3)) / kept.sum().clamp_min(1)
        typical.lerp_(mean_kept, torch.where(typical.any(), 0.1, 1.0) * kept.any())
