"""From a keyframe and a domain's state to its next state."""

import copy
import random
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.adaptation.auto import constants as c
from tta_ros.adaptation.auto import judge
from tta_ros.adaptation.auto.renormalising import Renormaliser
from tta_ros.adaptation.auto.state import DomainState, Source, Statistics
from tta_ros.adaptation.view import View
from tta_ros.inference.masks import resized
from tta_ros.inference.parameters import AdaptedParams, adapted_logits
from tta_ros.methods.losses import gradient
from tta_ros.methods.optimisers import adam
from tta_ros.models.card import Size
from tta_ros.models.network import Network
from tta_ros.models.statistics import Recorder
from tta_ros.teacher.teacher import Teacher


class Keyframe(NamedTuple):
    view: View
    teacher: Teacher | None = None
    teacher_size: Size = (0, 0)
    teacher_logits: Tensor | None = None


class _Lesson(NamedTuple):
    domain: int
    image: Tensor
    target: Tensor  # probabilities, each pixel's scaled by its weight in the loss


class Learner:
    def __init__(self, network: Network, seed: int) -> None:
        self._network, self.renormaliser = network, Renormaliser(network)
        self._replay: deque[_Lesson] = deque(maxlen=c.REPLAY)  # in memory only
        self._random = random.Random(seed)

    def learn(self, state: DomainState, source: Source | None, keyframe: Keyframe) -> tuple[DomainState, int]:
        """The next state, and how many trials and steps it took."""
        state, work = copy.copy(state), 0
        self._begin_again_if_changed(state, source, keyframe)
        state.keyframes += 1
        period, unlearned = c.TRIAL_PERIOD * (4 if is_settled(state) else 1), None
        if state.trials < c.FIRST_TRIALS or state.keyframes % period == 0:
            unlearned, work = self._trial(state, source, keyframe), 1
        if keyframe.teacher and state.params.vote_share and not is_settled(state):
            work += self._teach(state, source, keyframe, unlearned)
        if work:
            params = self.renormaliser.params(
                state, source, state.strength, state.learned if state.uses_learned else None
            )
            state.params = replace(params, vote_share=state.params.vote_share)
        return state, work

    def _begin_again_if_changed(self, state: DomainState, source: Source | None, keyframe: Keyframe) -> None:
        name, who = source.name if source else "", "teacher" if keyframe.teacher else "views"
        if state.source != name:
            state.observed = 0
        if (state.source, state.judge) != (name, who):
            state.source, state.judge, state.trials, state.best_trial = name, who, 0, 0

    def _trial(self, state: DomainState, source: Source | None, keyframe: Keyframe) -> Tensor:
        """Judge every candidate on a frame that none has learned from. Returns the logits at the chosen strength."""
        view, recorder = keyframe.view, Recorder()
        state.trials += 1
        rate, visible = 1 / min(state.trials, c.MEMORY), _visible(view)
        logits = dict.fromkeys(c.STRENGTHS, _coarse(self._network(view.image, hook=recorder), view))
        seen = (recorder.moments(), recorder.products)
        state.frozen = Statistics(*(torch.lerp(old, new, rate) for old, new in zip(state.frozen, seen, strict=True)))
        if source:
            state.observed += 1
            full = self.renormaliser.observe(state, source, view.image, 1 / min(state.observed, c.MEMORY))
            for strength in c.STRENGTHS[1:]:
                params = self.renormaliser.params(state, source, strength)
                logits[strength] = _coarse(full if strength == 1 else self._run(view.image, params), view)
        assert keyframe.teacher and keyframe.teacher_logits is not None
        with_learned = self.renormaliser.params(state, source, state.strength, state.learned)
        learned = (
            _coarse(self._run(view.image, with_learned), view) if state.optimiser["steps"] else logits[state.strength]
        )
        teacher = _labels(_coarse(keyframe.teacher_logits, view))
        frozen = _labels(logits[0.0])
        unknown = keyframe.teacher.roles[frozen, 1]
        reference = torch.where(unknown > 0, frozen, teacher)
        classes = len(self._network.classes)
        overlaps = torch.stack(
            [judge.overlap(_labels(each), reference, visible, classes) for each in (*logits.values(), learned)]
        )
        state.overlaps = torch.lerp(state.overlaps, overlaps, rate)
        scores = judge.agreement(state.overlaps)
        state.strength = judge.choose_strength(scores[:-1], state.strength)
        lead, score = float(scores[-1] - scores[c.STRENGTHS.index(state.strength)]), float(scores[-1])
        state.uses_learned = lead > 0
        if lead > state.best_lead + c.MARGIN or abs(score - state.best_score) > c.CHANGE:
            state.best_lead, state.best_trial, state.best_score = lead, state.trials, score
        unlearned = logits[state.strength]
        second = self._second_view(view, self.renormaliser.params(state, source, state.strength))
        size = (round(c.SECOND_VIEW * keyframe.teacher_size[0]), round(c.SECOND_VIEW * keyframe.teacher_size[1]))
        theirs = _labels(_coarse(keyframe.teacher(cv2.flip(view.rgb, 1), size).logits.flip(3), view))
        known = visible * (1 - unknown)
        unrest = torch.stack(
            [judge.overlap(second, _labels(unlearned), known, classes), judge.overlap(theirs, teacher, known, classes)]
        )
        state.unrest = torch.lerp(state.unrest, unrest, rate)
        state.params = replace(state.params, vote_share=judge.vote_share(state.unrest))
        return unlearned

    def _teach(self, state: DomainState, source: Source | None, keyframe: Keyframe, unlearned: Tensor | None) -> int:
        """A step on this keyframe and one on an earlier one, towards the joint prediction.

        The network's part in that is made without what it has learned, or it would end as a copy of the teacher.
        """
        view = keyframe.view
        assert keyframe.teacher and keyframe.teacher_logits is not None
        if unlearned is None:
            unlearned = _coarse(self._run(view.image, self.renormaliser.params(state, source, state.strength)), view)
        known = 1 - keyframe.teacher.roles[_labels(unlearned), 1]
        joint = torch.lerp(unlearned, _coarse(keyframe.teacher_logits, view), state.params.vote_share * known)
        target = joint.softmax(1) * _visible(view)
        weights = (target.mean((0, 2, 3)) + judge.RARE).rsqrt()[_labels(joint)]
        lessons = [_Lesson(view.domain.id, view.image.half().cpu(), (target * weights / weights.mean()).half().cpu())]
        if earlier := [lesson for lesson in self._replay if lesson.domain == view.domain.id]:
            domain, image, target = self._random.choice(earlier)
            lessons.append(_Lesson(domain, image.flip(3), target.flip(3)))
        self._replay.append(lessons[0])
        state.learned, state.optimiser = state.learned.clone(), {k: v.clone() for k, v in state.optimiser.items()}
        for lesson in lessons:
            self._step(state, source, lesson)
        return len(lessons)

    @torch.enable_grad()
    def _step(self, state: DomainState, source: Source | None, lesson: _Lesson) -> None:
        image, target = (part.to(state.learned.device).float() for part in lesson[1:])
        learned = state.learned.clone().requires_grad_()
        logits = self._run(image, self.renormaliser.params(state, source, state.strength, learned))
        loss = -(target * resized(logits, target.shape[2:]).log_softmax(1)).sum(1).mean()
        adam(state.learned, gradient(loss, learned), state.optimiser, c.LEARNING_RATE)

    def _second_view(self, view: View, params: AdaptedParams) -> Tensor:
        width, height = (round(c.SECOND_VIEW * side) for side in view.input_size)
        size = self._network.card.fit(view.input_size, (max(width, 64), max(height, 64)))
        image = F.interpolate(view.image, size[::-1], mode="bilinear", antialias=True).flip(3)
        return _labels(_coarse(self._run(image, params).flip(3), view))

    def _run(self, image: Tensor, params: AdaptedParams) -> Tensor:
        return adapted_logits(self._network, image, *params.tensors)


def is_settled(state: DomainState) -> bool:
    return state.trials - state.best_trial >= c.PATIENCE


def _coarse(logits: Tensor, view: View) -> Tensor:
    return resized(logits, (view.input_size[1] // 4, view.input_size[0] // 4))


def _labels(logits: Tensor) -> Tensor:
    return logits.max(1).indices


def _visible(view: View) -> Tensor:
    visible = view.visible((view.input_size[0] // 4, view.input_size[1] // 4))
    return torch.from_numpy(visible)[None].to(view.image.device, torch.float32)
