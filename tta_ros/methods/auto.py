"""Our own method: per-domain statistics and shallow learning, used only as far as trials show that they help."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tta_ros.domains.bank import State
from tta_ros.domains.matcher import Domain
from tta_ros.domains.style import bhattacharyya
from tta_ros.methods import evidence
from tta_ros.methods.base import Method
from tta_ros.methods.losses import balanced_confidence, gradient
from tta_ros.methods.optimisers import adam, adam_state
from tta_ros.methods.stand_in import StandIn
from tta_ros.methods.statistics import Recorder, mix_channels, restandardise, transport
from tta_ros.models.card import Size
from tta_ros.models.norms import Norm, moments, products

SHARES = (0.5, 0.1)  # of the domain's statistics, at the first layer and at the last
MIX_SHARE = 0.9  # the same for the first layer's covariance
MIX_CHANNELS = 128  # a wider first layer gets gains only
FRAME_LAYERS, FRAME_SHARE = 16, 0.75  # the first layers also follow the frame itself
SLOWEST_AVERAGE = 0.02
LEARNING_DEPTH, LEARNING_RATE, ANCHOR = 0.3, 3e-3, 0.01
FIRST_TRIALS, TRIAL_PERIOD = 4, 8  # keyframes
SETTLED, SETTLED_PERIOD = 96, 32  # keyframes; more gradient steps than these only drift
WORTH_LEARNING = 0.6  # strength
FINDINGS_RATES = (0.1, 0.03)  # while learning, and once settled
NEARER = (1.0, 2.0)  # times nearer to its domain than to the source: from no adaptation to full


class Auto(Method):
    steps = ("trial", "learn")
    per_domain = True
    learns_from_repeats = False

    def initial_state(self) -> State:
        network = self.network
        depths = torch.linspace(0, 1, len(network.norms))
        self.shares = network.per_channel((SHARES[0] + (SHARES[1] - SHARES[0]) * depths).tolist())
        self.learnable = network.per_channel((depths < LEARNING_DEPTH).tolist())
        width = network.norms[0].source.shape[1]
        self.mixes = width <= MIX_CHANNELS
        self.no_mixing = torch.eye(width + 1, width, device=network.source.device)
        self.profile_size = self.profile.input_size.tolist() if self.profile else []
        nothing, zero = torch.zeros_like(network.source), torch.zeros(())
        statistics = {"moments": nothing, "products": torch.eye(width + 1)}
        return {
            **statistics,
            **{f"frozen_{name}": value for name, value in statistics.items()},
            "mixing": self.no_mixing,
            "learned": nothing,
            **adam_state(nothing),
            "findings": torch.zeros(len(evidence.FINDINGS)),
            **dict.fromkeys(
                ("strength", "keyframes", "observed", "trials", "frozen_trials", "source_id", "domain_id"), zero
            ),
        }

    def initial_shared_state(self) -> State:
        self.stand_in = None if self.profile else StandIn(self)
        return self.stand_in.initial_state() if self.stand_in else {}

    @property
    def source(self) -> State:
        return vars(self.profile) if self.profile else self.shared.state

    def expect(self, size: Size) -> None:
        if self.settings.profile and not self.has_own_source(size):
            message = "The profile was made at %dx%d, but the network sees %dx%d. auto holds back until they agree."
            logging.getLogger("tta_ros").warning(message, *map(round, self.profile_size), *size)

    def prepare(self, domain: Domain, style: np.ndarray) -> None:
        """A frame that is no more like its domain than like the source is left to the frozen model."""
        from_source = bhattacharyya(self.source["style"].cpu().numpy(), style)
        self.cue.fill_(float(np.interp(from_source / max(domain.distance(style), 1e-9), NEARER, (0, 1))))

    def predict(self, image: Tensor) -> Tensor:
        return self.adapted(image, self.cue * self.state["strength"], self.state["learned"])

    def plan(self, domain: Domain) -> Sequence[str]:
        if self.stand_in:
            self.stand_in.elect(domain)
        seen = int(self.state["keyframes"].add_(1))
        if seen <= FIRST_TRIALS or seen % (TRIAL_PERIOD if seen < SETTLED else SETTLED_PERIOD) == 0:
            return ("trial",)
        return ("learn",) if seen < SETTLED and self.state["strength"] >= WORTH_LEARNING else ()

    @torch.no_grad()
    def trial(self, image: Tensor, logits: Tensor) -> None:
        state, recorder, mirror = self.state, Recorder(), image.flip(3)
        frozen = self.network(image, tap=recorder if self.stand_in else None), self.network(mirror)
        adapted = self.adapted(image, 1.0, state["learned"], observe=True), self.adapted(mirror, 1.0, state["learned"])
        slowest = torch.where(state["keyframes"] < SETTLED, *FINDINGS_RATES)
        rate = (1 / state["trials"].add_(1)).clamp_min(slowest)
        findings = state["findings"].lerp_(evidence.compare(frozen, adapted), rate)
        state["strength"].copy_(
            evidence.strength(findings, state["trials"], own_source=self.has_own_source(image.shape[:1:-1]))
        )
        if self.stand_in:
            self.stand_in.record(recorder)

    def has_own_source(self, size: Sequence[int]) -> bool:
        """Only a profile that the user names, made at about this size, is taken to describe this camera."""
        sides = zip(size, self.profile_size, strict=True)
        return bool(self.settings.profile) and all(0.8 < side / made < 1.25 for side, made in sides)

    def learn(self, image: Tensor, logits: Tensor) -> None:
        learned = self.state["learned"].clone().requires_grad_()
        loss = -balanced_confidence(self.adapted(image, 1.0, learned, observe=True))
        adam(self.state["learned"], gradient(loss, learned) * self.learnable, self.state, LEARNING_RATE)
        self.state["learned"].mul_(1 - ANCHOR)

    def adapted(self, image: Tensor, strength: Tensor | float, learned: Tensor, *, observe: bool = False) -> Tensor:
        """One forward pass. With `observe`, each layer first adds this frame to the domain's statistics."""
        state, source, (scale, shift) = self.state, self.source, self.network.source
        learned, shares = strength * learned, strength * self.shares
        tuned = torch.stack([scale * (1 + learned[0]), shift + scale * learned[1]])
        rate = (1 / state["observed"].add_(1)).clamp_min(SLOWEST_AVERAGE) if observe else None

        def tap(norm: Norm, x: Tensor) -> Tensor:
            if norm.index == 0 and self.mixes:
                if rate is not None:
                    state["products"].lerp_(products(norm.inputs(x)), rate)
                    blend = torch.lerp(source["products"], state["products"], MIX_SHARE)
                    state["mixing"].copy_(transport(source["products"], blend))
                x = mix_channels(norm, x, torch.lerp(self.no_mixing, state["mixing"], strength**2))
            if rate is None and norm.index >= FRAME_LAYERS:
                return norm.plain(x)
            frame, target = moments(norm.standardised(x.detach())), state["moments"][:, norm.span]
            if rate is not None:
                target.lerp_(frame, rate)
            if norm.index < FRAME_LAYERS:
                target = torch.lerp(target, frame, FRAME_SHARE)
            span = (..., norm.span)
            return norm.normalise(x, *restandardise(tuned[span], source["moments"][span], target, shares[span]))

        return self.network(image, restandardise(tuned, source["moments"], state["moments"], shares), tap=tap)

    def reconsider(self, state: State) -> None:
        for name in ("strength", "keyframes", "observed", "trials"):
            state[name].zero_()

    def report(self) -> dict[str, float]:
        return {"strength": float(self.state["strength"])}
