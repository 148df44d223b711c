"""Runs a `Method`, which learns from the pass that made the mask, on the thread that made it."""

import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tta_ros.adaptation.adapter import Adapter
from tta_ros.adaptation.view import View
from tta_ros.domains.bank import State
from tta_ros.errors import StateError
from tta_ros.inference import graphs
from tta_ros.inference.masks import Prediction
from tta_ros.inference.stage import EAGER, GRAPHS, MAX_SHAPES, Stage, agreement, report_fallback, require_agreement
from tta_ros.methods.base import Method
from tta_ros.models.card import Size
from tta_ros.models.profile import Profile
from tta_ros.storage import Stored

PREDICT = "predict"
STEP_AGREEMENT = 0.8  # a GPU sums in no fixed order, and Adam makes a whole step of a gradient that is only rounding
LEAST_REPEATABILITY = 0.5  # eager steps that differ by more than that depend on something that a graph would miss


class LearningPass:
    """One image size's prediction and steps. They share activations, so they are captured, or not, together."""

    def __init__(self, method: Method, image: Tensor) -> None:
        self._method, self.image = method, torch.zeros_like(image)
        self.steps: Mapping[str, Callable[[], Any]] = {PREDICT: self._predict} | {
            name: partial(self._step, name) for name in method.steps
        }
        self.backend = EAGER

    def capture(self, image: Tensor) -> None:
        """Raises, and stays eager, unless the graphs give eager's logits and learn the same from this frame."""
        captured = graphs.capture(self.steps, [self._method.bank.working])
        self.image.copy_(image)
        (logits, changes), (eager_logits, eager_changes) = self._try(captured), self._try(self.steps)
        require_agreement(logits, eager_logits)
        _, repeated = self._try(self.steps)
        for name, change in changes.items():  # one by one, or the optimiser's larger values would hide the parameters'
            repeatability = max(agreement(repeated[name], eager_changes[name]), LEAST_REPEATABILITY)
            require_agreement(change, eager_changes[name], STEP_AGREEMENT * repeatability)
        self.steps, self.backend = captured, GRAPHS

    def _try(self, steps: Mapping[str, Callable[[], Any]]) -> tuple[Tensor, State]:
        state = self._method.bank.working
        with graphs.preserved([state]):
            before, logits = state.clone(), steps[PREDICT]().clone()
            for name in self._method.steps:
                steps[name]()
            return logits, self._method.bank.unpack(state - before)

    def _predict(self) -> Tensor:
        with torch.set_grad_enabled(self._method.backpropagates_prediction):
            self._logits = self._method.predict(self.image)
        return _poisoned(self._logits.detach(), self._method)

    @torch.enable_grad()
    def _step(self, name: str) -> None:
        getattr(self._method, name)(self.image, self._logits)


def _poisoned(logits: Tensor, method: Method) -> Tensor:
    """Non-finite if any of the state is, so that the guard hears of it with the mask."""
    return logits + 0 * method.bank.working.sum()


class InLine(Adapter):
    def __init__(self, method: Method, profiles: Mapping[str, Profile]) -> None:
        self.method, self.bank = method, method.bank
        self.learns, self.learns_from_repeats = bool(method.steps), method.learns_from_repeats
        super().__init__(method.network, replace(method.settings, backend="torch", compile="off"), profiles)

    def build_stages(self) -> None:
        super().build_stages()
        self.predictor.batches = False
        method, backends = self.method, self.predictor.graphs
        self._infer = Stage("network", lambda x: _poisoned(method.predict(x), method), backends, [self.bank.working])
        self._passes: dict[torch.Size, LearningPass] = {}
        self._captures = bool(backends)
        self._pending: tuple[View, LearningPass] | None = None
        self._last_backends = {"network": EAGER} | ({"learning": EAGER} if self.learns else {})

    @property
    def backends(self) -> dict[str, str]:
        return super().backends | self._last_backends

    def warm_up(self, image: Tensor, mask_size: Size, *, wait: bool) -> None:
        self.make_mask(self._infer.warm_up(image), mask_size, real=False)

    def start(self, views: Sequence[View]) -> Callable[[], list[Prediction]]:
        """Which pass to make is known only once the frame is scheduled."""
        return lambda: [self._guarded(view) for view in views]

    def learn(self, view: View) -> None:
        if self._pending is None or self._pending[0] is not view:
            return
        (_, learning), self._pending, started = self._pending, None, time.perf_counter()
        try:
            for step in self.method.plan(view.domain):
                learning.steps[step]()
                self.bank.count_step()
                self.steps += 1
        except (RuntimeError, MemoryError) as error:
            self._failed(learning, error)
            if self.fault:
                self.guard.roll_back(self.bank, "the learner failed")
        if self.pacer.target_rate and self.bank.working.is_cuda:
            torch.cuda.current_stream().synchronize()
        self.pacer.learning_took(time.perf_counter() - started)

    def network_in(self, domain: int) -> Callable[[Tensor], Tensor]:
        self._select(domain)
        return self.method.predict

    def keep_only(self, domains: Collection[int]) -> None:
        if self.method.per_domain:
            self.bank.keep_only(domains)

    def clear(self) -> None:
        super().clear()
        self.bank.clear()

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A method's own keys name its arrays in the file."""
        if not self.bank.working.isfinite().all():
            self.guard.roll_back(self.bank, "non-finite values")
        self.bank.put_back()
        states = {key: self.bank.unpack(row.cpu()) for key, row in self.bank.rows.items()}
        arrays = {f"set/{key}/{name}": value.numpy() for key, state in states.items() for name, value in state.items()}
        return {"sets": list(states)}, arrays

    def restore(self, stored: Stored) -> None:
        rows = {}
        for key in stored.facts["sets"]:
            state = self.bank.unpack(self.bank.initial)
            for name, array in stored.under(f"set/{key}/").items():
                if name not in state:
                    logging.getLogger("tta_ros").warning("The state file's '%s' is no longer in the method.", name)
                elif array.shape != state[name].shape:
                    raise StateError(
                        f"'{name}' was saved as {array.shape}, but the method's is {(*state[name].shape,)}"
                    )
                else:
                    state[name] = torch.tensor(array)
            rows[key] = self.bank.pack(state)
        self.bank.clear(rows)

    def _select(self, domain: int) -> None:
        self.bank.select(domain if self.method.per_domain else 0)

    def _guarded(self, view: View) -> Prediction:
        self._select(view.domain.id)
        predict = partial(self._predict, view)
        return self.guard.check(predict(), self.bank, predict, partial(self.predict_frozen, view), usable=view.usable)

    def _predict(self, view: View) -> Prediction:
        self._pending = None
        if view.learns and self.learns and not self.fault:
            learning = self._pass_for(view.image)
            try:
                prediction = self.make_mask(learning.steps[PREDICT](), view.mask_size)
                self._pending = view, learning
                self._last_backends = dict.fromkeys(("network", "learning"), learning.backend)
                return prediction
            except (RuntimeError, MemoryError) as error:
                self._failed(learning, error)  # keeping activations for the backward pass may be what did not fit
                return self._predict(view)
        logits = self._infer(view.image, real=view.usable)
        self._last_backends["network"] = self._infer.backend
        return self.make_mask(logits, view.mask_size, real=view.usable)

    def _failed(self, learning: LearningPass, error: Exception) -> None:
        if learning.backend == EAGER:
            self.stop_learning(error)
        else:
            self._give_up_graphs(error)

    def _give_up_graphs(self, error: Exception) -> None:
        report_fallback("learning", GRAPHS, error, self.bank.working.device)
        self._captures, self._passes, self._last_backends["learning"] = False, {}, EAGER

    def _pass_for(self, image: Tensor) -> LearningPass:
        learning = self._passes.get(image.shape) or LearningPass(self.method, image)
        if image.shape not in self._passes and len(self._passes) < MAX_SHAPES:
            self._passes[image.shape] = learning
            try:
                if self._captures:
                    learning.capture(image)
            except Exception as error:  # whatever it was, eager may do
                self._give_up_graphs(error)
        learning.image.copy_(image)
        return learning
