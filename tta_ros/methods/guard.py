"""Learning must not do damage: no mask comes from a non-finite or collapsed state."""

import logging
from collections.abc import Callable

import numpy as np

from tta_ros.domains.bank import Bank
from tta_ros.runtime.pipeline import Prediction

COLLAPSED, VARIED = 0.98, 0.9  # the commonest class's share of the mask
STEPS_BETWEEN_MARKS = 20
FRAMES_BETWEEN_CHECKS = 30  # facing a wall, one class is the right answer: don't ask the frozen model every frame


class Guard:
    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        self.rollbacks = 0
        self.last_rollback = ""
        self._steps: dict[int | None, int] = {}
        self._quiet_frames = 0

    def predict(self, adapted: Callable[[], Prediction], frozen: Callable[[], Prediction], blank: bool) -> Prediction:
        self._quiet_frames -= 1
        for _ in range(2):  # to the last good state, then to the source
            prediction = adapted()
            share = _commonest_share(prediction.mask)
            if not prediction.finite:
                self.roll_back("non-finite values")
            elif share > COLLAPSED and not blank and self._has_learned() and self._frozen_disagrees(frozen):
                self.roll_back("the mask collapsed to one class")
            else:
                if share < VARIED and self._steps.get(self.bank.active, 0) >= STEPS_BETWEEN_MARKS:
                    self.bank.mark_good()
                    self._steps.pop(self.bank.active)
                return prediction
        return adapted()

    def count_step(self) -> None:
        self._steps = {key: steps for key, steps in self._steps.items() if key in (*self.bank.rows, self.bank.active)}
        self._steps[self.bank.active] = self._steps.get(self.bank.active, 0) + 1

    def roll_back(self, reason: str) -> None:
        self.bank.roll_back()
        self.rollbacks += 1
        self.last_rollback = reason
        if self.rollbacks.bit_count() == 1:  # ever more rarely
            logging.getLogger("tta_ros").warning("Rolled back to the last good state: %s.", reason)

    def _has_learned(self) -> bool:
        return not self.bank.working.equal(self.bank.initial)

    def _frozen_disagrees(self, frozen: Callable[[], Prediction]) -> bool:
        if self._quiet_frames > 0:
            return False
        disagrees = _commonest_share(frozen().mask) < VARIED
        self._quiet_frames = 0 if disagrees else FRAMES_BETWEEN_CHECKS
        return disagrees


def _commonest_share(mask: np.ndarray) -> float:
    few = mask[:: len(mask) // 48 + 1, :: mask.shape[1] // 48 + 1]
    return np.bincount(few.ravel()).max() / few.size
