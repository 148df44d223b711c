"""A frame to learn from, seen at a quarter of the network's size: enough to judge by, and far cheaper."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import torch
from torch import Tensor

from tta_ros.adaptation.auto.constants import SECOND_VIEW
from tta_ros.adaptation.auto.passes import Passes
from tta_ros.adaptation.view import View
from tta_ros.inference.masks import resized
from tta_ros.inference.parameters import AdaptedParams
from tta_ros.models.card import Size
from tta_ros.teacher.teacher import Teacher

CELL = 4  # of the network's pixels, along each side


@dataclass
class Keyframe:
    view: View

    @cached_property
    def visible(self) -> Tensor:
        visible = self.view.visible([side // CELL for side in self.view.input_size])
        return torch.from_numpy(visible)[None].to(self.view.image.device, torch.float32)

    def coarse(self, logits: Tensor) -> Tensor:
        return resized(logits, self.visible.shape[1:])

    def logits(self, passes: Passes, params: AdaptedParams) -> Tensor:
        return self.coarse(passes.logits(self.view.image, *params.tensors))

    def second_view(self, passes: Passes, params: AdaptedParams) -> Tensor:
        """The logits for a smaller mirror image, turned back."""
        width, height = (max(64, side) for side in _smaller(self.view.input_size))
        network = passes.network
        size = network.card.fit(self.view.input_size, (width, height))
        # From the frame itself: resampling twice would blur it, and make it another domain's.
        image = network.preprocess(torch.from_numpy(cv2.flip(self.view.rgb, 1)).to(self.view.image.device), size)
        return self.coarse(passes.logits(image, *params.tensors).flip(3))


@dataclass
class TaughtKeyframe(Keyframe):
    teacher: Teacher
    teacher_size: Size
    opinion: Tensor

    def teachers_second_view(self) -> Tensor:
        return self.coarse(self.teacher(cv2.flip(self.view.rgb, 1), _smaller(self.teacher_size)).logits.flip(3))

    def known(self, logits: Tensor) -> Tensor:
        """1 where the teacher has the class that these logits name, and else 0."""
        return 1 - self.teacher.roles[labels(logits), 1]


def labels(logits: Tensor) -> Tensor:
    return logits.max(1).indices


def _smaller(size: Size) -> Size:
    return round(SECOND_VIEW * size[0]), round(SECOND_VIEW * size[1])
