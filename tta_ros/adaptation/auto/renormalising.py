"""A domain's parameters: its activations moved part of the way back to the source's, and what it has learned."""

import torch
from torch import Tensor

from tta_ros.adaptation.auto.constants import SHARES
from tta_ros.adaptation.auto.state import DomainState, Source
from tta_ros.inference.parameters import AdaptedParams
from tta_ros.models.network import Network
from tta_ros.models.norms import Norm, moments
from tta_ros.models.statistics import mix_channels, restandardise


class Renormaliser:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._shares = network.per_channel(torch.linspace(*SHARES[1:], len(network.norms)).tolist())
        width = network.norms[0].source.shape[1]
        self._no_mixing = torch.eye(width + 1, width, device=network.source.device)

    def params(
        self, state: DomainState, source: Source | None, strength: float, learned: Tensor | None = None
    ) -> AdaptedParams:
        norm_set = self._network.source
        if learned is not None:
            norm_set = torch.addcmul(norm_set, norm_set[0], learned)
        if source is None or not strength:
            return AdaptedParams(norm_set, self._no_mixing)
        norm_set = restandardise(norm_set, source.statistics.moments, state.adapted.moments, strength * self._shares)
        return AdaptedParams(norm_set, torch.lerp(self._no_mixing, state.mixing, min(strength, 1) ** 2))

    def observe(
        self, image: Tensor, mixing: Tensor, clear: Tensor, seen: Tensor, rate: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A pass at full strength, in which each layer first takes this frame into the moments `seen` so far.

        Returns the logits, and those moments.
        """
        seen = seen.clone()

        def hook(norm: Norm, x: Tensor) -> Tensor:
            x, span = mix_channels(norm, x, mixing) if norm.index == 0 else x, (..., norm.span)
            target = seen[span].lerp_(moments(norm.standardised(x)), rate)
            return norm.normalise(
                x, *restandardise(self._network.source[span], clear[span], target, self._shares[span])
            )

        return self._network(image, hook=hook), seen
