"""Learning must not do damage: no mask comes from a non-finite or collapsed state."""

import logging
from collections.abc import Callable
from typing import Protocol

import numpy as np

from tta_ros.inference.masks import Prediction

COLLAPSED, VARIED = 0.98, 0.9  # the commonest class's share of the mask
FRAMES_BETWEEN_CHECKS = 30  # facing a wall, one class is the right answer: don't ask the frozen model every frame


class Recoverable(Protocol):
    def has_learned(self) -> bool: ...

    def confirm(self) -> None:
        """The state has made a sound mask."""

    def roll_back(self) -> None:
        """To the last good state. If that fails too before it is confirmed, to the source."""


class Guard:
    def __init__(self) -> None:
        self.rollbacks = 0
        self.last_rollback = ""
        self._quiet_frames = 0

    def check(
        self,
        prediction: Prediction,
        state: Recoverable,
        again: Callable[[], Prediction],
        frozen: Callable[[], Prediction],
        *,
        usable: bool,
    ) -> Prediction:
        """The prediction if it is sound, and else that of an earlier state."""
        self._quiet_frames -= 1
        for _ in range(2):
            share = _commonest_share(prediction.mask)
            if not prediction.finite and state.has_learned():
                self.roll_back(state, "non-finite values")
            elif share > COLLAPSED and usable and state.has_learned() and self._frozen_disagrees(frozen):
                self.roll_back(state, "the mask collapsed to one class")
            else:
                if share < VARIED:
                    state.confirm()
                break
            prediction = again()
        return prediction

    def roll_back(self, state: Recoverable, reason: str) -> None:
        state.roll_back()
        self.report(reason)

    def report(self, reason: str) -> None:
        self.rollbacks += 1
        self.last_rollback = reason
        if self.rollbacks.bit_count() == 1:  # ever more rarely
            logging.getLogger("tta_ros").warning("Rolled back to the last good state: %s.", reason)

    def _frozen_disagrees(self, frozen: Callable[[], Prediction]) -> bool:
        if self._quiet_frames > 0:
            return False
        disagrees = _commonest_share(frozen().mask) < VARIED
        self._quiet_frames = 0 if disagrees else FRAMES_BETWEEN_CHECKS
        return disagrees


def _commonest_share(mask: np.ndarray) -> float:
    few = mask[:: len(mask) // 48 + 1, :: mask.shape[1] // 48 + 1]
    return np.bincount(few.ravel()).max() / few.size
