"""Getting the teacher, showing it frames, and giving each frame its vote."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from tta_ros.adaptation.auto.constants import MAX_VOTE, MEMORY
from tta_ros.adaptation.auto.glances import FADED, Glances, cells
from tta_ros.adaptation.auto.keyframe import Keyframe, TaughtKeyframe
from tta_ros.adaptation.auto.learner import is_settled
from tta_ros.adaptation.auto.state import DomainState
from tta_ros.adaptation.lane import Lane
from tta_ros.adaptation.view import View
from tta_ros.config import Settings, parse_size
from tta_ros.errors import TtaError, first_line
from tta_ros.inference.device import raise_if_lost
from tta_ros.inference.masks import Vote
from tta_ros.inference.stage import Backend, future_of
from tta_ros.models.card import Size
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile
from tta_ros.teacher import flow
from tta_ros.teacher.backbone import size_beside
from tta_ros.teacher.teacher import Teacher, load_teacher

LOADING, ON, OFF = "loading", "on", "off"


class Voter:
    def __init__(
        self, network: Network, settings: Settings, profiles: Mapping[str, Profile], backends: Sequence[Backend], *,
        background: bool,
    ) -> None:  # fmt: skip
        self._network, self._settings, self._background = network, settings, background
        self._chosen_size = parse_size(settings.teacher_size)
        self.teacher: Teacher | None = None
        self.status, self._has_seen_frames = LOADING, False
        self._lane = Lane("teacher", network.source.device, background=background)
        self._loaded = future_of(partial(self._load, profiles, backends), background=background)
        if not background:
            self._loaded.result()
        self.clear()

    def clear(self) -> None:
        self._cameras: dict[str, Glances] = defaultdict(partial(Glances, self._settings.teacher_rate))

    def consult(self, view: View) -> Mapping[str, float]:
        """A still waits for the teacher. Video goes on with what it last said."""
        teacher, glances = self.teacher, self._cameras[view.camera]
        if self.status == OFF and not self._has_seen_frames:
            logging.getLogger("tta_ros").warning("The teacher is off: auto gains little in real weather without it.")
        self._has_seen_frames = True
        if not (teacher and view.usable):
            return {}
        if glances.is_still(view, first=not self._background):
            try:
                news = view.opinion = teacher(view.rgb, self._size(view))
            except (RuntimeError, MemoryError) as error:
                self._lose(error)
                return {}
            view.vote = Vote(news.logits, flow.unmoved(cells(news)), teacher.roles)
            return news.conditions
        arrived, view.video = glances.receive(), True
        return arrived.conditions if arrived else {}

    def carry(self, view: View) -> None:
        """Bring the teacher's last vote to this frame of video."""
        teacher, glances = self.teacher, self._cameras[view.camera]
        if teacher and view.video:
            glances.follow()
            if carried := glances.carried():
                view.vote = Vote(carried[0].logits, carried[1], teacher.roles)

    def is_due(self, view: View, state: DomainState | None) -> bool:
        """Once the vote is carried: should the teacher look at it, after its mask?"""
        return view.video and self._cameras[view.camera].is_due(view.summary.stamp, resting=_may_rest(view, state))

    def vote(self, view: View, share: float) -> Vote | None:
        """The teacher always has some say in the confidence, even where it has none in the mask."""
        if view.vote is None:
            return None
        say, (x, y, holds, seen) = max(share, MAX_VOTE / 3), view.vote.maps
        counted = self._settings.fuse * share / say
        maps = np.stack([x, y, say * holds, seen, np.full_like(holds, counted)])
        return view.vote._replace(maps=maps, counts=counted > 0)

    def follow_up(self, view: View, learn: Callable[[Keyframe], None] | None) -> None:
        """After the mask: show the teacher this frame, unless it has seen it, and then `learn` from it."""
        teacher, prediction = self.teacher, view.prediction
        if not (teacher and prediction):
            return
        road_users = teacher.road_users[prediction.mask] if prediction.road_users is None else prediction.road_users
        glance, size = self._cameras[view.camera].note(view.summary.stamp, road_users, view.opinion), self._size(view)

        def look(wait_for_device: Callable[[], None]) -> None:
            opinion = view.opinion or teacher(view.rgb, size)
            wait_for_device()
            glance.opinion = opinion
            if learn:
                learn(TaughtKeyframe(view, teacher, size, opinion.logits))

        self._lane.offer(view.camera, look, self._lose)

    def wait(self) -> None:
        self._loaded.result()
        self._lane.wait()

    def close(self) -> None:
        self._lane.close()

    def _size(self, view: View) -> Size:
        return self._chosen_size or size_beside(view.input_size)

    def _load(self, profiles: Mapping[str, Profile], backends: Sequence[Backend]) -> None:
        name = self._settings.teacher
        if name == "off":
            self.status = OFF
            return
        try:
            files, network = [each.file for each in profiles.values() if each.file], self._network
            device, precision = network.source.device, network.precision
            self.teacher = load_teacher(name, network.classes.names, files, device, precision, backends)
            self.status = ON
        except Exception as error:  # a vehicle needs its masks more than the teacher
            if name != "auto" and not self._background:
                raise
            self._lose(error)

    def _lose(self, error: Exception) -> None:
        raise_if_lost(self._network.source.device)
        reason = str(error) if isinstance(error, TtaError) else f"{type(error).__name__}: {first_line(error)}"
        self.teacher, self.status = None, f"none: {reason}"
        logging.getLogger("tta_ros").warning(
            "Going on without a teacher, so auto gains little in real weather: %s", reason
        )


def _may_rest(view: View, state: DomainState | None) -> bool:
    if not (state and view.vote) or view.outlier or view.word not in ("", view.domain.condition):
        return False
    if state.params.vote_share:
        return (is_settled(state) or not view.keyframe) and view.vote.maps[2].mean() > FADED
    return state.trials >= MEMORY or not view.keyframe  # without a vote there are no steps either
