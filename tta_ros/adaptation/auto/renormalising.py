"""A domain's parameters: its activations moved part of the way back to the source's, and what it has learned."""

import torch
from torch import Tensor

from tta_ros.adaptation.auto.constants import SHARES
from tta_ros.adaptation.auto.state import DomainState, Source, Statistics
from tta_ros.inference.parameters import AdaptedParams
from tta_ros.models.network import Network
from tta_ros.models.norms import Norm, moments, products
from tta_ros.models.statistics import mix_channels, restandardise, transport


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

    def observe(self, state: DomainState, source: Source, image: Tensor, rate: float) -> Tensor:
        """A pass at full strength, in which each layer first takes this frame into the domain's statistics."""
        clear, seen = source.statistics, Statistics(*(part.clone() for part in state.adapted))

        def hook(norm: Norm, x: Tensor) -> Tensor:
            if norm.index == 0:
                seen.products.lerp_(products(norm.inputs(x)), rate)
                state.mixing = transport(clear.products, torch.lerp(clear.products, seen.products, SHARES[0]))
                x = mix_channels(norm, x, state.mixing)
            span = (..., norm.span)
            target = seen.moments[span].lerp_(moments(norm.standardised(x)), rate)
            own = restandardise(self._network.source[span], clear.moments[span], target, self._shares[span])
            return norm.normalise(x, *own)

        logits = self._network(image, hook=hook)
        state.adapted = seen
        return logits
