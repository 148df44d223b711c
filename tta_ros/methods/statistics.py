"""Moving a domain's activations back to where the source's were."""

import torch
from torch import Tensor

from tta_ros.models.norms import Norm, moments, positions, products, variance

RIDGE = 1e-3  # bounds the gain of directions in which a domain has almost no signal
ROOT_STEPS = 36  # enough for eigenvalues 1e11 apart


class Recorder:
    """A tap that measures one forward pass and changes nothing."""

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

    Unlike a gain per channel, it can tell noise from signal when they share channels.
    """
    (source_mean, source_cov), (target_mean, target_cov) = _gaussian(source.double()), _gaussian(target.double())
    scale = source_cov.diagonal().clamp_min(0).sqrt() + 1e-4
    identity = torch.eye(len(scale), dtype=scale.dtype, device=scale.device)
    source_cov, target_cov = (cov / scale / scale[:, None] + RIDGE * identity for cov in (source_cov, target_cov))
    matrix = source_cov @ _inverse_root(target_cov @ source_cov, identity) * scale / scale[:, None]
    return torch.cat([matrix, (source_mean - target_mean @ matrix)[None]]).float()


def mix_channels(norm: Norm, x: Tensor, affine: Tensor) -> Tensor:
    rows = torch.addmm(affine[-1], positions(x, norm.channel_axis), affine[:-1])
    return rows.view(x.movedim(norm.channel_axis, -1).shape).movedim(-1, norm.channel_axis)


def _gaussian(products: Tensor) -> tuple[Tensor, Tensor]:
    mean = products[-1, :-1]
    return mean, products[:-1, :-1] - mean * mean[:, None]


def _inverse_root(matrix: Tensor, identity: Tensor) -> Tensor:
    """Newton-Schulz iteration: an eigendecomposition would wait on the host."""
    size = matrix.norm()
    root, inverse = matrix / size, identity
    for _ in range(ROOT_STEPS):
        step = torch.addmm(identity, inverse, root, beta=1.5, alpha=-0.5)
        root, inverse = root @ step, step @ inverse
    return inverse / size.sqrt()
