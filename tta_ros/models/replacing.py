"""Swapping a model's norm layers for ours, wherever ours compute the same."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from tta_ros.models.norms import BatchNorm, ChannelsFirstLayerNorm, GroupNorm, LayerNorm, Norm

Variants = dict[Norm, nn.Module]  # those of our layers that stand for a subclass or a look-alike, and what it was


@torch.no_grad()
def replace_norms(body: nn.Module, probe: Tensor) -> tuple[list[Norm], Variants]:
    """Swap in our layers wherever `probe` passes through one exactly once. Returns them in running order."""
    for layer in body.modules():
        if isinstance(layer, nn.TransformerEncoderLayer):
            layer.activation_relu_or_gelu = 0  # rules out its fused path, which goes round its norm layers
    names = {layer: name for name, layer in body.named_modules() if _is_norm(layer)}
    calls = trace(body, probe, names)
    counts = Counter(layer for layer, _ in calls)
    norms: list[Norm] = []
    variants: Variants = {}
    swaps: dict[nn.Module, nn.Module] = {}
    for layer, shape in (call for call in calls if counts[call[0]] == 1):
        if norm := _stand_in(layer):
            swaps[layer] = norm
        elif shape and (norm := _imitation(layer, shape)):
            swaps[layer], variants[norm] = nn.Sequential(norm, *layer.children()), layer
        if norm:
            norm.name = names[layer]
            norms.append(norm)
    _swap(body, swaps)
    _report(len(norms), counts.keys() - swaps.keys())
    return _numbered(norms), variants


def restore_variants(body: nn.Module, norms: list[Norm], variants: Variants) -> list[Norm]:
    """Put back the subclasses and look-alikes. Returns the layers that remain."""
    _swap(body, {body.get_submodule(norm.name): layer for norm, layer in variants.items()})
    return _numbered([norm for norm in norms if norm not in variants])


def source_of(norms: list[Norm]) -> Tensor:
    return torch.cat([torch.empty(2, 0), *(norm.source for norm in norms)], dim=1)


def trace(body: nn.Module, image: Tensor, layers: Iterable[nn.Module]) -> list[tuple[nn.Module, torch.Size | None]]:
    """Each call of one of `layers`, in order, with its input's shape if it was given one tensor and nothing else."""
    calls: list[tuple[nn.Module, torch.Size | None]] = []

    def record(layer: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        alone = len(arguments) == 1 and not keywords and isinstance(arguments[0], Tensor)
        calls.append((layer, arguments[0].shape if alone else None))

    watched = (layer for layer in layers if not isinstance(layer, torch.jit.ScriptModule))  # these take no hooks
    hooks = [layer.register_forward_pre_hook(record, with_kwargs=True) for layer in watched]
    body(image)
    for hook in hooks:
        hook.remove()
    return calls


def _is_norm(layer: nn.Module) -> bool:
    return hasattr(layer, "eps") and any("Norm" in kind.__name__ for kind in type(layer).__mro__)


def _stand_in(layer: Any) -> Norm | None:
    """For PyTorch's own types, whose forward pass is known."""
    if type(layer) in (nn.BatchNorm2d, nn.SyncBatchNorm) and layer.running_mean is not None:
        return BatchNorm(layer)
    if type(layer) is nn.LayerNorm and len(layer.normalized_shape) == 1:
        return LayerNorm(layer)
    return GroupNorm(layer) if type(layer) is nn.GroupNorm else None


def _imitation(layer: nn.Module, shape: torch.Size) -> Norm | None:
    """Any other may do more than normalise: ours must match it on noise. Its children, timm's activation, follow."""
    if len(shape) < 2 or any(map(_is_norm, list(layer.modules())[1:])):
        return None
    noise = 1 + 5 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    theirs = layer(noise.clone())
    if not isinstance(theirs, Tensor) or theirs.shape != shape:
        return None
    for norm in _candidates(layer, shape):
        try:
            ours = nn.Sequential(*layer.children())(
                torch.addcmul(norm.source[1], norm.standardised(noise), norm.source[0])
            )
        except (RuntimeError, TypeError, ValueError):  # its children are no plain activation
            return None
        if ours.shape == norm.inputs(theirs).shape and torch.allclose(ours, norm.inputs(theirs), rtol=1e-3, atol=1e-3):
            return norm
    return None


def _candidates(layer: Any, shape: torch.Size) -> Iterator[Norm]:
    facts = {key: getattr(layer, key, None) for key in ("eps", "weight", "bias", "running_mean", "running_var")}
    kinds: list[Any] = [LayerNorm, ChannelsFirstLayerNorm]
    if groups := getattr(layer, "num_groups", None):
        kinds = [GroupNorm]
    elif facts["running_mean"] is not None and facts["running_var"] is not None:
        kinds = [BatchNorm]
    for kind in kinds:
        width = shape[kind.channel_axis]
        if all(tensor is None or tensor.shape == (width,) for key, tensor in facts.items() if key != "eps"):
            widths = {"num_features": width, "num_channels": width, "normalized_shape": (width,)}
            yield kind(SimpleNamespace(**facts, **widths, num_groups=groups))


def _swap(body: nn.Module, swaps: dict[nn.Module, nn.Module]) -> None:
    """Under each name that a layer has."""
    for name, layer in list(body.named_modules(remove_duplicate=False)):
        if layer in swaps:
            parent, _, child = name.rpartition(".")
            setattr(body.get_submodule(parent), child, swaps[layer])


def _numbered(norms: list[Norm]) -> list[Norm]:
    start = 0
    for index, norm in enumerate(norms):
        norm.index, norm.span = index, slice(start, start + norm.source.shape[1])
        start = norm.span.stop
    return norms


def _report(adapting: int, fixed: set[nn.Module]) -> None:
    kinds = Counter(type(layer).__name__ for layer in fixed)
    which = f" ({', '.join(f'{count} {kind}' for kind, count in sorted(kinds.items()))})" if fixed else ""
    level = logging.WARNING if fixed else logging.INFO
    logging.getLogger("tta_ros").log(level, "%d norm layers adapt, and %d cannot%s.", adapting, len(fixed), which)
