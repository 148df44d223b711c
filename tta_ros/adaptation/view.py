"""A frame on its way through the segmenter."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from torch import Tensor

from tta_ros.domains.matcher import Domain
from tta_ros.domains.summary import FrameSummary
from tta_ros.inference.masks import Prediction, Vote
from tta_ros.models.card import Size
from tta_ros.teacher.teacher import Opinion


@dataclass(eq=False)
class View:
    camera: str
    rgb: np.ndarray
    summary: FrameSummary
    ignored: np.ndarray | None  # where the camera sees the vehicle itself
    image: Tensor  # the network's input
    style: np.ndarray
    usable: bool
    skipped: int  # frames of this camera that were dropped just before it
    domain: Domain = None  # type: ignore[assignment]  # once it is matched
    outlier: bool = False  # it fits no domain
    word: str = ""  # for the weather, when the teacher last spoke
    keyframe: bool = False
    shown: bool = False  # to the teacher: a still before its mask, and a frame of video after it
    learns: bool = False
    siblings: Sequence[int] = ()  # the domains that this camera can be in
    opinion: Opinion | None = None  # the teacher's, of this very frame
    vote: Vote | None = None
    video: bool = False  # its vote, if it has one, is carried from an earlier frame
    logits: Tensor | None = None
    prediction: Prediction | None = None

    @property
    def input_size(self) -> Size:
        return self.image.shape[3], self.image.shape[2]

    @property
    def mask_size(self) -> Size:
        return mask_size((self.rgb.shape[1], self.rgb.shape[0]), self.input_size)

    def visible(self, size: Sequence[int]) -> np.ndarray:
        """At that width and height: 0 where the camera sees the vehicle itself, and else 1."""
        ignored = np.zeros((1, 1), np.uint8) if self.ignored is None else self.ignored.view(np.uint8)
        return 1 - cv2.resize(ignored, size, interpolation=cv2.INTER_NEAREST_EXACT)


def mask_size(camera: Size, network: Size) -> Size:
    """Masks are made at the network's size at most, and enlarged as ids: all classes at 1080p would cost more."""
    return min(camera[0], network[0]), min(camera[1], network[1])
