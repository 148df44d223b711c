"""When has the teacher said often enough that the condition is another? A cumulative sum for each word."""

import math
from collections.abc import Mapping

from tta_ros.domains.summary import CUT, FrameSummary

LOUDEST = 3.0  # nats that one frame can count for
CONVINCING = 5.0  # nats
SAME_VIEW = 0.25  # what a frame counts for if it looks just like the last one heard about


class Doubt:
    def __init__(self) -> None:
        self.latest = ""  # the likeliest word when the teacher last spoke
        self._news: Mapping[str, float] = {}
        self._view: FrameSummary | None = None
        self._leads: dict[str, float] = {}

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    def hear(self, evidence: Mapping[str, float]) -> None:
        self._news, self.latest = evidence, max(evidence, key=evidence.__getitem__, default="")

    def clear(self) -> None:
        self._leads = {}

    def weigh(self, word: str, summary: FrameSummary, firmness: float) -> str:
        """Count the news against `word`, and return the word to go on with. With no `firmness`, any lead will do."""
        news, self._news = self._news, {}
        novelty = 1 if self._view is None else min(max(summary.change_from(self._view) / CUT, SAME_VIEW), 1)
        self._view = summary
        # Clipped from the top down, so that the likeliest word stays ahead of others that also beat `word`.
        own = max(news.get(word, -math.inf), news[self.latest] - LOUDEST)
        self._leads = {
            other: max(0, self._leads.get(other, 0) + novelty * max(chance - own, -LOUDEST))
            for other, chance in news.items()
        }
        rival = max(self._leads, key=self._leads.__getitem__)
        if self._leads[rival] <= firmness * CONVINCING:
            return word
        self.clear()
        return rival
