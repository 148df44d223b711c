"""From a keyframe and a domain's state to its next state."""

import copy
import random
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from tta_ros.adaptation.auto import constants
from tta_ros.adaptation.auto.keyframe import CELL, Keyframe, TaughtKeyframe
from tta_ros.adaptation.auto.passes import Passes
from tta_ros.adaptation.auto.state import TEACHER, VIEWS, DomainState, Source
from tta_ros.adaptation.auto.trial import Trial
from tta_ros.inference.masks import resized
from tta_ros.inference.stage import Stage
from tta_ros.methods.optimisers import adam
from tta_ros.models.card import Size

REPLAY = 2 * constants.LONG_MEMORY  # keyframes, and the steps that are averaged


class _Example(NamedTuple):
    domain: int
    image: Tensor
    target: Tensor  # probabilities, each scaled by its class's weight in the loss


class Learner:
    def __init__(self, passes: Passes, seed: int) -> None:
        self._passes, self._renormaliser, network = passes, passes.renormaliser, passes.network
        self._trial = Trial(passes)
        self._replay: deque[_Example] = deque(maxlen=REPLAY)  # on the host, and never saved
        self._random = random.Random(seed)
        self._shallow = network.per_channel((torch.linspace(0, 1, len(network.norms)) < constants.SHALLOW).tolist())

    def learn(self, state: DomainState, source: Source | None, keyframe: Keyframe) -> tuple[DomainState, int]:
        """The next state, and how many trials and steps it took."""
        state, work, unlearned = copy.copy(state), 0, None
        _begin_again_if_changed(state, source, keyframe)
        state.keyframes += 1
        period = constants.TRIAL_PERIOD ** (2 if is_settled(state) else 1)
        first = constants.TRIAL_PERIOD if state.judge == TEACHER else constants.MEMORY  # the second judge is noisier
        if state.trials < first or state.keyframes % period == 0:
            unlearned, work = self._trial(state, source, keyframe), 1
        if not is_settled(state):
            if isinstance(keyframe, TaughtKeyframe):
                work += self._teach(state, source, keyframe, unlearned) if state.params.vote_share else 0
            elif state.strength == 1 and not state.params.vote_share:  # sharpening would undo a teacher's lessons
                work += self._sharpen(state, source, keyframe)
        if work:
            learned = state.learned if state.uses_learned else None
            params = self._renormaliser.params(state, source, state.strength, learned)
            state.params = replace(params, vote_share=state.params.vote_share)
        return state, work

    def _teach(
        self, state: DomainState, source: Source | None, keyframe: TaughtKeyframe, unlearned: Tensor | None
    ) -> int:
        """A step on a strip of this keyframe and one on an earlier strip, mirrored, towards the joint prediction.

        The network's part in that is made without what it has learned, or it would end as a copy of the teacher.
        """
        pixels, cells = self._strip(keyframe.view.input_size)
        image, visible, domain = keyframe.view.image[..., pixels], keyframe.visible[..., cells], keyframe.view.domain.id
        if unlearned is None:
            params = self._renormaliser.params(state, source, state.strength)
            unlearned = resized(self._passes.logits(image, *params.tensors), visible.shape[1:])
        else:
            unlearned = unlearned[..., cells]
        share = state.params.vote_share * keyframe.known(unlearned)
        joint = torch.lerp(unlearned, keyframe.coarse(keyframe.opinion)[..., cells], share)
        # Rare classes are lifted, as far as the teacher is trusted to know them better.
        balance = 0.5 * state.params.vote_share / constants.MAX_VOTE
        weights = (state.overlaps[0, 2] + constants.RARE).pow(-balance).to(joint.device)
        target = joint.softmax(1) * visible * weights[:, None, None]
        target /= target.sum(1).mean() + 1e-9  # a strip may show nothing but the vehicle
        examples = [[image.half(), target.half()]]
        if earlier := [example for example in self._replay if example.domain == domain]:
            examples.append([part.to(joint.device).flip(3) for part in self._random.choice(earlier)[1:]])
        self._replay.append(_Example(domain, *(part.cpu() for part in examples[0])))
        for image, target in examples:
            self._step(state, source, self._passes.teaching, image.float(), target.float())
        return len(examples)

    def _strip(self, size: Size) -> tuple[slice, slice]:
        """Some of a frame's columns, at random: in its pixels, and in a keyframe's cells."""
        wanted = min(size[0], max(round(constants.STRIP[0] * size[0]), constants.STRIP[1]))
        width = self._passes.network.card.fit(size, (wanted, size[1]))[0]
        first = self._random.randint(0, (size[0] - width) // CELL) if width < size[0] else 0
        return slice(CELL * first, CELL * first + width), slice(first, first + width // CELL)

    def _sharpen(self, state: DomainState, source: Source | None, keyframe: Keyframe) -> int:
        """With no teacher, a step towards confidence. That drifts, so only shallow layers learn, and they forget."""
        self._step(state, source, self._passes.sharpening, keyframe.view.image, keyframe.visible, self._shallow)
        state.optimiser["latest"].mul_(1 - self._shallow / REPLAY)
        return 1

    def _step(
        self, state: DomainState, source: Source | None, slope_of: Stage[Tensor], image: Tensor, target: Tensor,
        learnable: Tensor | float = 1.0,
    ) -> None:  # fmt: skip
        state.optimiser = {name: value.clone() for name, value in state.optimiser.items()}
        learned = state.optimiser["latest"].clone().requires_grad_()
        with torch.enable_grad():
            params = self._renormaliser.params(state, source, state.strength, learned)
        (slope,) = torch.autograd.grad(params.norm_set, learned, slope_of(image, target, *params.tensors))
        adam(state.optimiser["latest"], slope * learnable, state.optimiser, constants.LEARNING_RATE)
        rate = (2 / (state.optimiser["steps"] + 1)).clamp_min(2 / REPLAY)  # single frames pull it to and fro
        state.learned = torch.lerp(state.learned, state.optimiser["latest"], rate)


def is_settled(state: DomainState) -> bool:
    return state.trials - state.best_trial >= constants.LONG_MEMORY


def _begin_again_if_changed(state: DomainState, source: Source | None, keyframe: Keyframe) -> None:
    name, judge = source.name if source else "", TEACHER if isinstance(keyframe, TaughtKeyframe) else VIEWS
    if state.source != name:
        state.observed = 0
    if (state.source, state.judge) != (name, judge):
        state.source, state.judge, state.trials, state.best_trial = name, judge, 0, 0
