"""When the teacher looks at one camera, and how what it saw reaches the frames that follow."""

from dataclasses import dataclass, field

import numpy as np

from tta_ros.adaptation.view import View
from tta_ros.domains.summary import FrameSummary
from tta_ros.teacher import flow
from tta_ros.teacher.teacher import Opinion

JITTER = 0.9  # a camera at the teacher's own rate is not video, though some of its frames come a little early
UNRELATED = 0.25  # a change between neighbouring frames that driving does not explain
RESTING = 4  # times less often it looks while there is nothing to learn,
FADED = 0.9  # unless its vote counts, and holds for less than this share of the picture


@dataclass(eq=False)
class Glance:
    """The teacher's, at one frame."""

    trail: flow.Trail
    opinion: Opinion | None = None  # once it has one


@dataclass
class Glances:
    """For the camera's thread. The teacher's only ever fills in a glance's opinion."""

    rate: float
    motion: flow.Motion = field(default_factory=flow.Motion)
    current: Glance | None = None
    awaited: Glance | None = None
    _previous: FrameSummary | None = None
    _looked_at: float = -np.inf
    _unrelated: int = 0  # frames in a row

    def is_still(self, view: View, *, first: bool) -> bool:
        """Call it once with each usable frame. A still needs a vote of its own; `first` is the guess without a past."""
        previous, self._previous, stamp = self._previous, view.summary, view.summary.stamp
        self.motion.see(view.summary.grey)
        if not self.rate or not stamp:
            return True
        if previous is None:
            return first
        # Dropped frames must not count: waiting for the teacher would drop more, and video would never come back.
        interval = (stamp - previous.stamp) / (1 + view.skipped)
        unrelated = not view.skipped and view.summary.change_from(previous) > UNRELATED
        self._unrelated = self._unrelated + 1 if unrelated else 0
        return interval * self.rate >= JITTER or self._unrelated > 1

    def receive(self) -> Opinion | None:
        """The opinion that has come in since the last frame, if one has."""
        arrived = self.awaited.opinion if self.awaited else None
        if arrived:
            self.current, self.awaited = self.awaited, None
        return arrived

    def follow(self) -> None:
        """Move on to this frame of video."""
        if glances := [glance for glance in (self.current, self.awaited) if glance]:
            origins = self.motion.origins()
            for glance in glances:
                glance.trail.extend(origins)

    def is_due(self, stamp: float, *, resting: bool) -> bool:
        return self.awaited is None and not 0 <= (stamp - self._looked_at) * self.rate < (RESTING if resting else 1)

    def carried(self) -> tuple[Opinion, np.ndarray] | None:
        if not (self.current and (opinion := self.current.opinion)):
            return None
        return opinion, self.current.trail.maps(self.motion.picture, cells(opinion))

    def note(self, stamp: float, road_users: np.ndarray, opinion: Opinion | None) -> Glance:
        """The teacher has looked at the present frame or, with no `opinion` yet, is about to."""
        glance, self._looked_at = Glance(flow.Trail(self.motion.picture, road_users), opinion), stamp
        self.current, self.awaited = (glance, None) if opinion else (self.current, glance)
        return glance


def cells(opinion: Opinion) -> tuple[int, int]:
    return opinion.logits.shape[3], opinion.logits.shape[2]
