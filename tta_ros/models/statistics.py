"""Moving a domain's activations back to where the source's were."""

import torch
from torch import Tensor

from tta_ros.models.norms import Norm, moments, positions, products, variance

RIDGE = 1e-3  # bounds the gain of directions in which a domain has almost no signal


class Recorder:
    """A hook that measures one forward pass and changes nothing."""

    def __init__(self) -> None:
        self._layers: list[Tensor] = []

    def __call__(self, norm: Norm, x: Tensor) -> Tensor:
        if norm.index == 0:
            self.products = products(norm.inputs(x.detach()))
        self._layers.append(moments(norm.standardised(x.detach())))
        return norm.plain(x)

    def moments(self) -> Tensor:
        return torch.cat(self._layers, dim=1)


def restandardise(norm_set: Tensor, source: Tensor, target: Tensor, share: Tensor) -> Tensor:
    """The norm set that takes a blend of source and target moments to the source's. At share 0, `norm_set` itself."""
    source_variance = variance(source) + 1e-5
    gain = (source_variance / torch.lerp(source_variance, variance(target) + 1e-5, share)).sqrt()
    offset = source[0] - torch.lerp(source[0], target[0], share) * gain
    return torch.stack([norm_set[0] * gain, torch.addcmul(norm_set[1], norm_set[0], offset)])


def transport(source: Tensor, target: Tensor) -> Tensor:
    """The least affine change that gives channels with `target`'s products the source's: a matrix, then an offset row.

    Unlike a gain per channel, it can tell noise from signal when they share channels. It is solved on the host: the
    matrices are small, and onboard GPUs are slow at float64.
    """
    (source_mean, source_cov), (target_mean, target_cov) = _gaussian(source), _gaussian(target)
    scale = source_cov.diagonal().clamp_min(0).sqrt() + 1e-4
    ridge = RIDGE * torch.eye(len(scale), dtype=scale.dtype)
    source_cov, target_cov = (cov / scale / scale[:, None] + ridge for cov in (source_cov, target_cov))
    root = _power(source_cov, 0.5)
    matrix = root @ _power(root @ target_cov @ root, -0.5) @ root * scale / scale[:, None]
    return torch.cat([matrix, (source_mean - target_mean @ matrix)[None]]).to(source)


def mix_channels(norm: Norm, x: Tensor, affine: Tensor) -> Tensor:
    rows = torch.addmm(affine[-1], positions(x, norm.channel_axis), affine[:-1])
    return rows.view(x.movedim(norm.channel_axis, -1).shape).movedim(-1, norm.channel_axis)


def _gaussian(products: Tensor) -> tuple[Tensor, Tensor]:
    products = products.cpu().double()
    mean = products[-1, :-1]
    return mean, products[:-1, :-1] - mean * mean[:, None]


def _power(symmetric: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(symmetric)
    return vectors * values.clamp_min(RIDGE**2) ** exponent @ vectors.T
