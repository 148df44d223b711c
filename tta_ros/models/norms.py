"""Norm layers that take their scale and shift from outside, so that a whole norm set is one flat tensor."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SAMPLES = 1024  # positions that a layer's moments are taken from

NormHook = Callable[["Norm", Tensor], Tensor]  # stands in for each layer's forward pass, to watch or correct it


class ForwardPass(NamedTuple):
    scales: Sequence[Tensor]  # one for each layer
    shifts: Sequence[Tensor]
    frame_statistics: bool
    hook: NormHook | None


# Each thread has its own, and the layers hold nothing that changes: so threads can share one network.
current_pass: ContextVar[ForwardPass] = ContextVar("current_pass")


def sample(rows: Tensor) -> Tensor:
    """A fixed, even scatter of a positions x channels tensor. A plain stride would lock onto image columns."""
    count = rows.shape[0]
    if count > SAMPLES:
        rows = rows[torch.arange(SAMPLES, device=rows.device) * (int(0.618034 * count) | 1) % count]
    return rows.float()


def positions(features: Tensor, channel_axis: int = 1) -> Tensor:
    return features.movedim(channel_axis, -1).flatten(0, -2)


def moments(rows: Tensor) -> Tensor:
    """Each channel's mean and mean square. Unlike variances, these average over frames."""
    return torch.stack([rows.mean(0), rows.square().mean(0)])


def products(rows: Tensor) -> Tensor:
    """The mean product of each pair of channels and a constant 1: means and covariance, in a form that averages."""
    rows = F.pad(rows, (0, 1), value=1.0)
    with torch.autocast(rows.device.type, enabled=False):
        return rows.T @ rows / len(rows)


def variance(moments: Tensor) -> Tensor:
    return (moments[1] - moments[0].square()).clamp_min(0)


class Norm(nn.Module):
    channel_axis = 1

    def __init__(self, layer: Any, channels: int) -> None:
        super().__init__()
        self.eps = layer.eps
        self.source = torch.stack([
            torch.ones(channels) if layer.weight is None else layer.weight.detach(),
            torch.zeros(channels) if layer.bias is None else layer.bias.detach(),
        ])  # fmt: skip
        self.name, self.index = "", 0
        self.span = slice(0, channels)  # its place in a flat norm set

    def forward(self, x: Tensor) -> Tensor:
        hook = current_pass.get().hook
        return hook(self, x) if hook else self.plain(x)

    def plain(self, x: Tensor) -> Tensor:
        scales, shifts, *_ = current_pass.get()
        return self.normalise(x, scales[self.index], shifts[self.index])

    def inputs(self, x: Tensor) -> Tensor:
        """A sample of the layer's input, as positions x channels."""
        return sample(positions(x, self.channel_axis))

    def normalise(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        raise NotImplementedError

    def standardised(self, x: Tensor) -> Tensor:
        """A sample of the activations before scale and shift, as positions x channels."""
        raise NotImplementedError


class BatchNorm(Norm):
    mean: Tensor
    var: Tensor

    def __init__(self, layer: Any) -> None:
        super().__init__(layer, layer.num_features)
        self.register_buffer("mean", layer.running_mean)
        self.register_buffer("var", layer.running_var)

    def normalise(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        # One value after global pooling has no variance.
        if current_pass.get().frame_statistics and x.shape[2:].numel() > 1:
            return F.batch_norm(x, None, None, scale, shift, training=True, eps=self.eps)
        return F.batch_norm(x, self.mean, self.var, scale, shift, eps=self.eps)

    def standardised(self, x: Tensor) -> Tensor:
        return (self.inputs(x) - self.mean) * (self.var + self.eps).rsqrt()


class LayerNorm(Norm):
    channel_axis = -1

    def __init__(self, layer: nn.LayerNorm) -> None:
        super().__init__(layer, layer.normalized_shape[0])

    def normalise(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # on CUDA it would widen every activation to float32
            return F.layer_norm(x, scale.shape, scale.to(x.dtype), shift.to(x.dtype), self.eps)

    def standardised(self, x: Tensor) -> Tensor:
        return F.layer_norm(self.inputs(x), x.shape[-1:], eps=self.eps)


class GroupNorm(Norm):
    def __init__(self, layer: nn.GroupNorm) -> None:
        super().__init__(layer, layer.num_channels)
        self.groups = layer.num_groups

    def normalise(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return F.group_norm(x, self.groups, scale.to(x.dtype), shift.to(x.dtype), self.eps)

    def standardised(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.inputs(F.group_norm(x, self.groups, eps=self.eps))


class ChannelsFirstLayerNorm(LayerNorm):
    """ConvNeXt's."""

    channel_axis = 1

    def normalise(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return super().normalise(x.movedim(1, -1), scale, shift).movedim(-1, 1)

    def standardised(self, x: Tensor) -> Tensor:
        return F.layer_norm(self.inputs(x), x.shape[1:2], eps=self.eps)
