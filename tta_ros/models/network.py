"""Any segmentation model behind one call: image and norm set in, logits out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tta_ros.errors import ModelError
from tta_ros.models.card import Card, Size
from tta_ros.models.carded import CardedModel
from tta_ros.models.norms import ForwardPass, Norm, NormHook, current_pass
from tta_ros.models.replacing import replace_norms, source_of
from tta_ros.models.weights import fingerprint


class _DeepEnough(Exception):
    pass


class _NarrowUpsampling(TorchFunctionMode):
    """CUDA's autocast, unlike the CPU's, upsamples in float32, which doubles a decoder's memory traffic."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not F.interpolate:
            return function(*args, **(kwargs or {}))
        with torch.autocast("cuda", enabled=False):
            return function(*args, **(kwargs or {}))


class Network(CardedModel):
    """Several threads may run it at once, each with its own norm set."""

    source: Tensor  # 2 x channels: every norm layer's scale and shift, as trained

    def __init__(self, body: nn.Module, card: Card) -> None:
        super().__init__(card)
        self.body = body.cpu().float().eval().requires_grad_(False)
        self.fingerprint = fingerprint(body)
        probe = card.blank_image()
        self.classes = card.classes_for(logits_of(body(probe)).shape[1])
        self.norms, self.variants = replace_norms(body, probe)
        self.register_buffer("source", source_of(self.norms))

    def place(self, device: torch.device, precision: torch.dtype, *, weights_learn: bool = False) -> None:
        """Frozen weights are cast once. Weights that learn stay in float32, and autocast casts them per call."""
        self.precision = precision
        self.to(device)
        for layer in self.body.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(torch.float32 if weights_learn else precision)

    def preprocess(self, frame: Tensor, size: Size) -> Tensor:
        """Height x width x 3 bytes to a normalised batch of one, channels last."""
        image = frame[None].permute(0, 3, 1, 2)
        if image.shape[2:] != size[::-1]:
            bytes_resize = frame.device.type == "cpu"  # several times faster there; CUDA has no such kernel
            image = F.interpolate(image if bytes_resize else image.float(), size[::-1], mode="bilinear", antialias=True)
        return self.normalised(image)

    def forward(
        self,
        image: Tensor,
        norm_set: Tensor | None = None,
        *,
        frame_statistics: bool = False,
        hook: NormHook | None = None,
        weights: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """Float32 logits, at whatever size the model makes them. With only `image`, this is the frozen model."""
        widths = [norm.source.shape[1] for norm in self.norms]
        scales, shifts = (
            row.split(widths) if widths else () for row in (self.source if norm_set is None else norm_set)
        )
        image = image.contiguous(memory_format=torch.channels_last)
        with ExitStack() as stack:
            stack.callback(current_pass.reset, current_pass.set(ForwardPass(scales, shifts, frame_statistics, hook)))
            stack.enter_context(self.autocast(image.device))
            if image.is_cuda and self.precision != torch.float32:
                stack.enter_context(_NarrowUpsampling())
            output = torch.func.functional_call(self.body, weights, image) if weights else self.body(image)
        return logits_of(output).float()

    def early_features(self, image: Tensor, depth: int) -> list[Tensor]:
        """Samples of the frozen model's first norm layers. The rest of it does not run."""
        features: list[Tensor] = []

        def record(norm: Norm, x: Tensor) -> Tensor:
            features.append(norm.standardised(x))
            if len(features) == depth:
                raise _DeepEnough
            return norm.plain(x)

        if self.norms:
            with suppress(_DeepEnough):
                self(image, hook=record)
        return features

    def per_channel(self, values: Sequence[float]) -> Tensor:
        """Spread one value for each norm layer over its channels."""
        flat = [value for value, norm in zip(values, self.norms, strict=True) for _ in range(norm.source.shape[1])]
        return self.source.new_tensor(flat)


def logits_of(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = output.get("logits", output.get("out"))
    elif isinstance(output, tuple | list):
        output = output[0]
    if not isinstance(output, Tensor) or output.ndim != 4:
        raise ModelError("the model must return logits shaped batch x classes x height x width")
    return output
