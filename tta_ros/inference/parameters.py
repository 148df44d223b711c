"""What a mask needs of one domain, and the network as a pure function of that."""

from dataclasses import dataclass

from torch import Tensor

from tta_ros.models.network import Network
from tta_ros.models.norms import Norm, NormHook
from tta_ros.models.statistics import mix_channels


@dataclass(frozen=True, eq=False)
class AdaptedParams:
    """Never changed once published, so any thread may read it."""

    norm_set: Tensor
    mixing: Tensor | None = None  # an affine map of the first norm layer's input channels
    vote_share: float = 0.0  # the teacher's, of the joint logits

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (self.norm_set,) if self.mixing is None else (self.norm_set, self.mixing)


def adapted_logits(
    network: Network, images: Tensor, norm_set: Tensor, mixing: Tensor | None = None, *, frame_statistics: bool = False
) -> Tensor:
    hook = None if mixing is None else _mixer(mixing)
    return network(images, norm_set, frame_statistics=frame_statistics, hook=hook)


def _mixer(mixing: Tensor) -> NormHook:
    def hook(norm: Norm, x: Tensor) -> Tensor:
        return norm.plain(mix_channels(norm, x, mixing) if norm.index == 0 else x)

    return hook
