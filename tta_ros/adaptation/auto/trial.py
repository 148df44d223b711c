"""A trial: each candidate segments a keyframe that none has learned from, and the judge says which is published."""

from dataclasses import replace

import torch
from torch import Tensor

from tta_ros.adaptation.auto import constants, judge
from tta_ros.adaptation.auto.keyframe import Keyframe, TaughtKeyframe, labels
from tta_ros.adaptation.auto.passes import Passes
from tta_ros.adaptation.auto.state import TEACHER, DomainState, Source, Statistics
from tta_ros.inference.parameters import AdaptedParams
from tta_ros.models.norms import moments
from tta_ros.models.statistics import transport


class Trial:
    def __init__(self, passes: Passes) -> None:
        self._passes = passes

    def __call__(self, state: DomainState, source: Source | None, keyframe: Keyframe) -> Tensor:
        """Returns the logits at the chosen strength, without what has been learned."""
        state.trials += 1
        logits = self._observe(state, source, keyframe)
        # Without a source, or with nothing learned, several candidates are one.
        kinds = [(strength * bool(source), False) for strength in constants.STRENGTHS]
        kinds.append((state.strength * bool(source), bool(state.optimiser["steps"])))
        params = {kind: self._params(state, source, *kind) for kind in kinds}
        logits |= {kind: keyframe.logits(self._passes, params[kind]) for kind in params if kind not in logits}
        if isinstance(keyframe, TaughtKeyframe):
            frozen, teacher = logits[0.0, False], labels(keyframe.coarse(keyframe.opinion))
            references = dict.fromkeys(params, torch.where(keyframe.known(frozen) > 0, teacher, labels(frozen)))
        else:  # each is its own witness: harmful parameters are also less steady
            references = {kind: labels(keyframe.second_view(self._passes, params[kind])) for kind in params}
        classes = len(self._passes.network.classes)
        overlaps = [judge.overlap(labels(logits[kind]), references[kind], keyframe.visible, classes) for kind in kinds]
        _decide(state, torch.stack(overlaps), has_source=source is not None)
        unlearned = logits[state.strength, False]
        if isinstance(keyframe, TaughtKeyframe):
            second = keyframe.second_view(self._passes, params[state.strength, False])
            ours, theirs = (labels(unlearned), labels(second)), (teacher, labels(keyframe.teachers_second_view()))
            unrest = judge.unrest(ours, theirs, keyframe.visible * keyframe.known(frozen), classes)
            state.unrest = torch.lerp(state.unrest, unrest, 1 / min(state.trials, constants.LONG_MEMORY))
            state.params = replace(state.params, vote_share=judge.vote_share(state.unrest))
        return unlearned

    def _observe(
        self, state: DomainState, source: Source | None, keyframe: Keyframe
    ) -> dict[tuple[float, bool], Tensor]:
        """Take the frame into the domain's statistics. Returns the logits that come of that."""
        image = keyframe.view.image
        frozen, *seen = self._passes.frozen(image)
        logits, pairs = {(0.0, False): keyframe.coarse(frozen)}, zip(state.frozen, seen, strict=True)
        state.frozen = Statistics(*(torch.lerp(old, new, _rate(state.trials)) for old, new in pairs))
        if source:
            state.observed += 1
            clear, rate = source.statistics, image.new_full((), _rate(state.observed))
            products = torch.lerp(state.adapted.products, seen[1], rate)  # nothing adapts before the first norm layer
            state.mixing = transport(clear.products, torch.lerp(clear.products, products, constants.SHARES[0]))
            adapted, means = self._passes.adapted(image, state.mixing, clear.moments, state.adapted.moments, rate)
            logits[1.0, False], state.adapted = keyframe.coarse(adapted), Statistics(means, products)
        return logits

    def _params(self, state: DomainState, source: Source | None, strength: float, learned: bool) -> AdaptedParams:
        return self._passes.renormaliser.params(state, source, strength, state.learned if learned else None)


def _decide(state: DomainState, overlaps: Tensor, *, has_source: bool) -> None:
    state.overlaps, count = (
        torch.lerp(state.overlaps, overlaps, _rate(state.trials)),
        min(state.trials, constants.LONG_MEMORY),
    )
    scores, latest = judge.agreement(state.overlaps), judge.agreement(overlaps[:-1])
    state.leads = torch.lerp(state.leads, moments(latest[None] - latest[0]), 1 / count)
    if state.judge == TEACHER:
        state.strength = has_source * judge.choose_strength(scores[:-1], state.strength, state.trials)
    else:
        state.strength = has_source * judge.steadier_strength(state.leads, count)
    score = float(scores[-1])
    lead = score - float(scores[constants.STRENGTHS.index(state.strength)])
    state.uses_learned = lead > 0 and bool(state.optimiser["steps"])
    if lead > state.best_lead + constants.MARGIN or abs(score - state.best_score) > constants.CHANGE:
        state.best_lead, state.best_trial, state.best_score = lead, state.trials, score


def _rate(count: int) -> float:
    return 1 / min(count, constants.MEMORY)
