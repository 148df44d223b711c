"""Wide 3x3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray, CVPR 2016."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MIN_CHANNELS = 128  # with fewer, the transforms cost more than they save
MIN_PIXELS = 128  # on a smaller map, reading four times the weights does
MAX_DILATION = 4  # beyond it, tiles lie mostly outside the map
TILE, PATCH = 4, 6  # the side of a tile of the output, and of the input that it depends on
_POINTS = np.array([0, 1, -1, 2, -0.5])  # and infinity. These round less than the paper's


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _on_both_axes(matrix: np.ndarray) -> Tensor:
    return torch.tensor(np.kron(matrix, matrix), dtype=torch.float32, device="cpu")


_KERNEL, _INPUT, _OUTPUT = map(
    _on_both_axes, (_evaluation(3), np.linalg.inv(_evaluation(PATCH)).T, _evaluation(TILE).T)
)


class WinogradConv(nn.Conv2d):
    kernels: Tensor  # places in a patch x input channels x output channels

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = map(int, x.shape)
        if height * width < MIN_PIXELS:
            return super().forward(x)
        gather, scatter = map(torch.from_numpy, _places(batch, height, width, self.dilation[0]))
        pixels = F.pad(x.permute(0, 2, 3, 1).reshape(-1, channels), (0, 0, 0, 1))
        patches = (_INPUT @ pixels.index_select(0, gather).view(PATCH**2, -1)).view(PATCH**2, -1, channels)
        tiles = _OUTPUT @ (patches @ self.kernels).view(PATCH**2, -1)
        y = tiles.view(-1, self.out_channels).index_select(0, scatter).view(batch, height, width, -1)
        return (y if self.bias is None else y + self.bias).permute(0, 3, 1, 2)


def with_winograd(layer: Any) -> Any:
    """The same module, copied only where it changes. Its weights must be frozen, in float32 and on the CPU."""
    if not any(map(_suits, layer.modules())):
        return layer
    twin = object.__new__(WinogradConv if _suits(layer) else type(layer))  # it keeps every attribute and hook
    children = {name: None if child is None else with_winograd(child) for name, child in layer._modules.items()}
    vars(twin).update(vars(layer), _modules=children, _buffers=dict(layer._buffers))
    if _suits(layer):
        twin.register_buffer("kernels", torch.einsum("pk,oik->pio", _KERNEL, layer.weight.flatten(2)).contiguous())
    return twin


@lru_cache(64)
def _places(batch: int, height: int, width: int, dilation: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixel at each place in the patches, and the place of each pixel in the tiles. Past the last is padding."""
    count = batch * height * width

    def along(side: int) -> np.ndarray:
        starts = np.flatnonzero(np.arange(side) % (TILE * dilation) < dilation)
        places = starts + dilation * np.arange(-1, PATCH - 1)[:, None]
        return np.where((places >= 0) & (places < side), places, count)

    rows, columns = along(height)[:, None, None, :, None], along(width)[None, :, None, None, :]
    gather = np.minimum(np.arange(batch)[:, None, None] * height * width + rows * width + columns, count)
    return gather.ravel(), np.argsort(gather[1:-1, 1:-1], None)[:count]


def _suits(conv: nn.Module) -> bool:
    if type(conv) is not nn.Conv2d:
        return False
    plain = (conv.kernel_size, conv.stride, conv.groups, conv.padding_mode) == ((3, 3), (1, 1), 1, "zeros")
    same_size = conv.padding == conv.dilation == conv.dilation[::-1] and conv.dilation[0] <= MAX_DILATION
    return plain and same_size and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
