"""A function of tensors that moves to faster back ends, each only once it has given eager's answer on a real frame."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from tta_ros.errors import first_line
from tta_ros.inference import graphs
from tta_ros.inference.device import raise_if_lost

T = TypeVar("T")
Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])
Function = Callable[..., Any]
EAGER, GRAPHS = "eager", "cuda graphs"
MAX_SHAPES = 4  # each holds memory for good; any more run eagerly
CALLS_FOR_ANOTHER_SHAPE = 3  # a size that comes and goes is not worth building for
TOLERANCE, AGREEMENT = 0.1, 0.95  # rounding to 16 bits moves a few values that far; a fault moves most


class Backend(NamedTuple):
    name: str
    compile: Callable[[Sequence[Tensor]], Function] | None = None  # given example inputs
    captured: bool = False  # the result then goes into a CUDA graph
    background: bool = False  # it compiles on another thread, while what came before it serves


@dataclass
class _Variant:
    """For one set of input shapes."""

    serving: Function
    backend: str = EAGER
    building: dict[Backend, Future[Function]] = field(default_factory=dict)
    unchecked: dict[str, Function] = field(default_factory=dict)


class Stage(Generic[Result]):
    def __init__(
        self, name: str, function: Callable[..., Result], backends: Sequence[Backend], state: Sequence[Tensor] = ()
    ) -> None:
        """`backends` run from slowest to fastest. `state` is what the function may change in place."""
        self.name, self.backend = name, EAGER
        self.backends = list(backends)  # less those that have failed
        self._function, self._state = function, state
        self._variants: dict[Any, _Variant] = {}
        self._newcomers: dict[Any, int] = {}

    def __call__(self, *inputs: Tensor, real: bool = True) -> Result:
        """A blank frame is not `real`: it would prove nothing."""
        variant = self._variant(inputs)
        self._collect(variant, inputs)
        if real and variant.unchecked:
            self._check(variant, inputs)
        self.backend = variant.backend
        try:
            return variant.serving(*inputs)
        except RuntimeError as error:
            if variant.backend == EAGER:
                raise
            self._give_up(variant.backend, error, inputs[0].device)
            return self(*inputs, real=real)

    def warm_up(self, *inputs: Tensor, wait: bool = False) -> Result:
        """Build for these shapes now. With `wait`, that includes what builds in the background."""
        self._collect(self._variant(inputs, expected=True), inputs, wait=wait)
        with graphs.preserved(self._state):
            return self(*inputs, real=False)

    def _variant(self, inputs: Sequence[Tensor], *, expected: bool = False) -> _Variant:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes in self._variants:
            return self._variants[shapes]
        variant, calls = _Variant(self._function), self._newcomers.pop(shapes, 0) + 1
        if len(self._variants) < MAX_SHAPES and (expected or not self._variants or calls >= CALLS_FOR_ANOTHER_SHAPE):
            self._variants[shapes] = variant
            variant.building = {backend: self._start(backend, inputs) for backend in self.backends}
        else:
            self._newcomers = dict([*self._newcomers.items(), (shapes, calls)][-MAX_SHAPES:])
        return variant

    def _start(self, backend: Backend, inputs: Sequence[Tensor]) -> Future[Function]:
        examples = _blank(inputs)
        return future_of(
            lambda: backend.compile(examples) if backend.compile else self._function,
            background=backend.background,
        )

    def _collect(self, variant: _Variant, inputs: Sequence[Tensor], *, wait: bool = False) -> None:
        for backend in [backend for backend, future in variant.building.items() if wait or future.done()]:
            try:
                built = variant.building.pop(backend).result()
                variant.unchecked[backend.name] = (
                    graphs.capture_function(built, _blank(inputs), self._state) if backend.captured else built
                )
            except Exception as error:  # whatever it was, masks must go on
                self._give_up(backend.name, error, inputs[0].device)

    def _check(self, variant: _Variant, inputs: Sequence[Tensor]) -> None:
        with graphs.preserved(self._state):
            expected = _parts(self._function(*inputs))
        if not all(part.isfinite().all() for part in expected):
            return  # the fault is the model's or the state's, and the caller deals with it
        for name in list(variant.unchecked):
            candidate = variant.unchecked.pop(name)
            try:
                with graphs.preserved(self._state):
                    for pair in zip(_parts(candidate(*inputs)), expected, strict=True):
                        require_agreement(*pair)
                variant.serving, variant.backend = candidate, name
            except Exception as error:
                self._give_up(name, error, inputs[0].device)

    def _give_up(self, name: str, error: Exception, device: torch.device) -> None:
        report_fallback(self.name, name, error, device)
        self.backends = [backend for backend in self.backends if backend.name != name]
        for variant in self._variants.values():
            variant.building = {backend: built for backend, built in variant.building.items() if backend.name != name}
            variant.unchecked.pop(name, None)
            if variant.backend == name:
                variant.serving, variant.backend = self._function, EAGER


def _parts(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def _blank(inputs: Sequence[Tensor]) -> list[Tensor]:
    """To build on, so that an input that gets built in as a constant fails the check."""
    return [torch.zeros_like(tensor) for tensor in inputs]


def agreement(result: Tensor, expected: Tensor) -> float:
    tolerance = TOLERANCE * expected.abs().mean() if expected.is_floating_point() else 0
    return float(((result.float() - expected.float()).abs() <= tolerance).float().mean())


def require_agreement(result: Tensor, expected: Tensor, least: float = AGREEMENT) -> None:
    if expected.isfinite().all() and not result.isfinite().all():
        raise RuntimeError("it gives non-finite values")
    share = agreement(result, expected)
    if result.shape != expected.shape or share < least:
        raise RuntimeError(f"it agrees with eager on only {share:.0%} of the values")


def report_fallback(stage: str, backend: str, error: Exception, device: torch.device) -> None:
    raise_if_lost(device)
    logging.getLogger("tta_ros").warning("The %s stage goes on without %s: %s", stage, backend, first_line(error))


def future_of(job: Callable[[], T], *, background: bool) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    if background:
        threading.Thread(target=run, daemon=False).start()  # ending Python under a native call would abort
    else:
        run()
    return future
