"""`auto` on the camera's thread: it serves what the learner has published, and hands it keyframes."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from torch import Tensor

from tta_ros.adaptation.adapter import Adapter, Report
from tta_ros.adaptation.auto import records, sources
from tta_ros.adaptation.auto.keyframe import Keyframe
from tta_ros.adaptation.auto.learner import Learner
from tta_ros.adaptation.auto.passes import Passes
from tta_ros.adaptation.auto.state import DomainState
from tta_ros.adaptation.auto.store import DomainStore, Served
from tta_ros.adaptation.auto.voting import LOADING, Voter
from tta_ros.adaptation.lane import Lane
from tta_ros.adaptation.view import View
from tta_ros.config import Settings
from tta_ros.inference.masks import Prediction
from tta_ros.inference.parameters import AdaptedParams, adapted_logits
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile
from tta_ros.storage import Stored


class Auto(Adapter):
    learns = True
    per_domain = True
    learns_from_repeats = False
    uses_teacher = True

    def __init__(
        self, network: Network, settings: Settings, profiles: Mapping[str, Profile], *, background: bool = False
    ) -> None:
        super().__init__(network, settings, profiles, background=background)
        self._fresh = DomainState.fresh(network)
        self.unadapted = self._fresh.params
        self.voter = Voter(network, settings, profiles, self._graphs, background=background)
        self._lane = Lane("learner", network.source.device, background=background)
        self.clear()

    def build_stages(self) -> None:
        super().build_stages()
        # A capture on another thread would fail the caller's replays, random numbers and waits for the device.
        self._graphs = [] if self.background else self.predictor.graphs
        self.passes = Passes(self.predictor.fastest_network, self._graphs)

    def fall_back_to_float32(self) -> None:
        super().fall_back_to_float32()
        self._learner = Learner(self.passes, self.settings.seed)  # the old graphs point to the old weights

    @property
    def teacher_status(self) -> str:
        return self.voter.status

    def consult(self, view: View) -> Mapping[str, float]:
        return self.voter.consult(view)

    def schedule(self, view: View) -> None:
        if self.voter.teacher:
            self.voter.carry(view)
            view.shown = view.opinion is not None or self.voter.is_due(view, self.store.states.get(view.domain.id))
            view.keyframe &= view.shown
        elif self.voter.status == LOADING:  # the second judge would undo what the teacher had decided
            view.keyframe = False

    def start(self, views: Sequence[View]) -> Callable[[], list[Prediction]]:
        served = [Served(self.store, view.domain.id, self.store.serving(view.domain)) for view in views]
        logits = self.logits(views, [self._params(*each) for each in zip(views, served, strict=True)])
        return lambda: [self._guarded(*each) for each in zip(views, served, logits, strict=True)]

    def learn(self, view: View) -> None:
        learn = partial(self._offer, self.store, self._learner, view.siblings) if view.learns else None
        started = time.perf_counter()
        if self.voter.teacher:
            if view.shown and (view.opinion or self.background or view.learns or self.pacer.has_time):
                self.voter.follow_up(view, learn)
        elif learn:
            learn(Keyframe(view))
        self.pacer.learning_took(time.perf_counter() - started)

    def report(self, domain: int) -> Report:
        state = self.store.states.get(domain)
        return records.report(state.describe_facts()) if state else records.report({})

    def expected_error(self, view: View, prediction: Prediction) -> float:
        if view.vote is None:
            return math.nan
        visible = view.visible(prediction.confidence.shape[::-1])
        return 1 - cv2.mean(prediction.confidence, visible)[0] / 255

    def components(self, view: View) -> dict[str, np.ndarray]:
        if view.vote is None or view.logits is None:
            return {}
        maps = np.concatenate([view.vote.maps[:2], np.ones_like(view.vote.maps[:3])])
        votes = {"network": None, "teacher": view.vote._replace(maps=maps)}
        return {name: self.make_mask(view.logits, view.mask_size, vote).mask for name, vote in votes.items()}

    def network_in(self, domain: int) -> Callable[[Tensor], Tensor]:
        params = self.store.states.get(domain, self._fresh).params
        return partial(adapted_logits, self.network, norm_set=params.norm_set, mixing=params.mixing)

    def keep_only(self, domains: Collection[int]) -> None:
        self.store.keep_only(domains)

    def clear(self, states: dict[int, DomainState] | None = None) -> None:
        """A step that is under way ends in the old store, which nobody reads."""
        super().clear()
        self.store, self._learner = DomainStore(states), Learner(self.passes, self.settings.seed)
        self._shares: dict[str, float] = {}
        self.voter.clear()

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return records.describe(self.store.states)

    def restore(self, stored: Stored) -> None:
        self.clear(records.restore(stored, self.network, self.profiles))

    def wait(self) -> None:
        self.voter.wait()
        self._lane.wait()

    def close(self) -> None:
        self.voter.close()
        self._lane.close()

    def _params(self, view: View, served: Served) -> AdaptedParams:
        """A frame that fits no domain is left to the frozen network."""
        return served.state.params if served.state and not view.outlier else self.unadapted

    def _guarded(self, view: View, served: Served, logits: Tensor) -> Prediction:
        if served.state and served.state.trials:  # a new domain begins with the camera's last
            self._shares[view.camera] = served.state.params.vote_share
        vote = self.voter.vote(view, self._shares.get(view.camera, 0.0))

        def decide(logits: Tensor) -> Prediction:
            view.logits, view.prediction = logits, self.make_mask(logits, view.mask_size, vote, real=view.usable)
            return view.prediction

        def again() -> Prediction:
            return decide(self.predictor(view.image, self._params(view, served), real=view.usable))

        return self.guard.check(decide(logits), served, again, partial(self.predict_frozen, view), usable=view.usable)

    def _offer(self, store: DomainStore, learner: Learner, siblings: Sequence[int], keyframe: Keyframe) -> None:
        def job(wait_for_device: Callable[[], None]) -> None:
            domain, states = keyframe.view.domain, store.states
            before = states.get(domain.id)
            start = before or (parent.inherited() if (parent := store.serving(domain)) else self._fresh)
            source = sources.choose(
                self.profiles.get(domain.source), domain.id, start, {i: states[i] for i in siblings if i in states}
            )
            state, work = learner.learn(start, source, keyframe)
            sound = state.is_finite()
            wait_for_device()
            self.steps += work * (store is self.store)
            if sound:
                store.publish(domain.id, state, after=before)
            else:
                self.guard.report("non-finite values")

        self._lane.offer(keyframe.view.camera, job, self.stop_learning)
