"""Learning gets the time that the target rate leaves over."""

SAVINGS = 0.25  # seconds that can be put by, so that an idle spell does not pay for a long stall


class Pacer:
    def __init__(self, target_rate: float) -> None:
        self.target_rate = target_rate
        self.postponed = 0
        self._credit = 0.0

    def frame_took(self, seconds: float) -> None:
        if self.target_rate:
            self._credit = min(self._credit + max(1 / self.target_rate - seconds, 0), SAVINGS)

    def learning_took(self, seconds: float) -> None:
        if self.target_rate:
            self._credit -= seconds

    @property
    def has_time(self) -> bool:
        return not self.target_rate or self._credit > 0

    def allows_learning(self) -> bool:
        self.postponed += not self.has_time
        return self.has_time
