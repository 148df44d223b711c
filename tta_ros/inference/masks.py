"""From logits, and the teacher's vote if there is one, to a mask and its confidence on the host."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.inference.stage import EAGER, MAX_SHAPES, Backend, Stage
from tta_ros.models.card import Size
from tta_ros.models.network import Network


class Vote(NamedTuple):
    logits: Tensor  # the teacher's, for this frame or an earlier one
    # 5 x height x width, like them: where each cell was in that frame (x, y, from -1 to 1); the vote's share of
    # the logits behind the confidence; whether the network saw a road user there too; and how much of that share
    # counts in the mask.
    maps: np.ndarray
    roles: Tensor  # for each class: is it a road user, and is it unknown to the teacher?
    counts: bool = True  # in the mask at all. If not, that is the network's own to the last pixel


class Prediction(NamedTuple):
    mask: np.ndarray
    confidence: np.ndarray  # it may be coarser than the mask
    finite: bool
    road_users: np.ndarray | None = None  # where the network alone sees one, if there was a vote


class MaskMaker:
    def __init__(self, network: Network, backends: Sequence[Backend]) -> None:
        self._network, self._backends = network, backends
        self._stages: dict[tuple[Size, bool], Stage] = {}
        self.backend = EAGER  # that made the last mask

    def __call__(self, logits: Tensor, size: Size, vote: Vote | None = None, *, real: bool = True) -> Prediction:
        """It waits for the device once."""
        kind = size, bool(vote and vote.counts)
        stage = self._stages.get(kind) or self._new_stage(kind)
        voted = (
            (vote.logits, torch.from_numpy(vote.maps).to(logits.device, non_blocking=True), vote.roles) if vote else ()
        )
        values = stage(logits, *voted, real=real).cpu().numpy()
        self.backend = stage.backend
        mask, coarse = np.split(values[:-1], [size[0] * size[1]])
        planes = coarse.reshape(-1, *(_finer(logits, vote.logits) if vote else logits.shape[2:]))
        return Prediction(mask.reshape(size[::-1]), planes[0], bool(values[-1]), planes[1] if vote else None)

    def _new_stage(self, kind: tuple[Size, bool]) -> Stage:
        """What has failed for one size is not tried for another."""
        if len(self._stages) == 2 * MAX_SHAPES:
            return Stage("mask", partial(self._pack, *kind), ())
        sound = [each for each in self._backends if all(each in stage.backends for stage in self._stages.values())]
        return self._stages.setdefault(kind, Stage("mask", partial(self._pack, *kind), sound))

    def _pack(self, size: Size, counts: bool, logits: Tensor, *vote: Tensor) -> Tensor:
        logits = logits.contiguous(memory_format=torch.channels_last)
        if vote:
            finer = _finer(logits, vote[0])
            enlarged = logits if finer == logits.shape[2:] else self._network.upsample(logits, finer)
            joint, confidence, *rest = fuse(enlarged, *vote)
            logits = joint if counts else logits
        else:
            confidence, rest = logits.softmax(1).amax(1), []
        mask = self._network.upsample(logits, size[::-1]).max(1).indices
        parts = (mask, (255 * confidence).round(), *rest, logits.sum().isfinite())
        return torch.cat([part.flatten().to(torch.uint8) for part in parts])


def fuse(logits: Tensor, teacher: Tensor, maps: Tensor, roles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The joint logits, the confidence in their winner, and where the network alone sees a road user.

    The vote leaves alone what the teacher has no class for, and any road user that the network has come to see since
    the teacher looked.
    """
    size = _finer(logits, teacher)
    carried = F.grid_sample(teacher, maps[None, :2].movedim(1, -1), padding_mode="border", align_corners=False)
    logits, carried, weights = (resized(part, size) for part in (logits, carried, maps[None, 2:]))
    holds, seen, share = weights.split(1, dim=1)
    road_user, unknown = roles[logits.max(1).indices].movedim(-1, 1).split(1, dim=1)
    free = 1 - F.max_pool2d(torch.maximum(road_user * (1 - seen), unknown), 3, 1, 1)
    holds = holds * free
    joint = torch.lerp(logits, carried, share * holds)
    belief = torch.lerp(logits, carried, holds).softmax(1)
    return joint, belief.gather(1, joint.max(1, keepdim=True).indices), road_user


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    """To a height and width, channels last."""
    maps = maps.contiguous(memory_format=torch.channels_last)
    return maps if maps.shape[2:] == tuple(size) else F.interpolate(maps, tuple(size), mode="bilinear")


def _finer(first: Tensor, second: Tensor) -> torch.Size:
    return max(first.shape[2:], second.shape[2:], key=torch.Size.numel)
