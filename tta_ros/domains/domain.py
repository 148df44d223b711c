"""A domain, and one camera's place among the domains."""

from dataclasses import dataclass, field, replace

import numpy as np

from tta_ros.domains.doubt import Doubt
from tta_ros.domains.style import bhattacharyya
from tta_ros.domains.summary import FrameSummary

FIRST_SPREAD = 0.0015  # assumed of a new domain, until its own frames tell
PRIOR_FRAMES = 4
REACH = 3.5  # a domain takes frames up to this many spreads from its prototype
MAX_REACH = 0.06  # or a slow sunset would stretch one domain from noon to night
ONE_CONDITION = 0.012  # about as far as scenery alone moves the style
RECENT_KEYFRAMES = 8
FIRST_KEYFRAMES = 4  # a new domain learns from its first frames even if the view stands still


@dataclass(eq=False)
class Domain:
    id: int
    name: str
    prototype: np.ndarray
    traits: np.ndarray  # its frames' mean look
    spread: float = FIRST_SPREAD  # the mean distance of its frames
    keyframes: int = 0
    named_by_user: bool = False
    condition: str = ""  # the word that an automatic name begins with
    heard: int = 0  # times that the teacher has said what it is
    source: str = ""  # only cameras of the same source share it
    parent: int | None = None  # the domain that it was split from or drifted out of

    def distance(self, style: np.ndarray) -> float:
        return float(bhattacharyya(self.prototype, style))

    @property
    def reach(self) -> float:
        """Where the teacher keeps conditions apart, style can afford to be lenient."""
        return min(max(REACH * max(self.spread, FIRST_SPREAD), ONE_CONDITION if self.heard else 0), MAX_REACH)

    def absorb(self, style: np.ndarray, summary: FrameSummary) -> None:
        self.keyframes += 1
        self.traits = self.traits + (summary.traits - self.traits) / self.keyframes
        self.spread += (self.distance(style) - self.spread) / (self.keyframes + PRIOR_FRAMES)
        self.prototype = self.prototype + (style - self.prototype) / (self.keyframes + 1)


@dataclass
class CameraTrack:
    source: str = ""
    domain: Domain | None = None
    previous: np.ndarray | None = None  # the last frame's style
    odd_frames: int = 0  # in a row, that were alike and fitted no domain
    keyframes: dict[int, FrameSummary] = field(default_factory=dict)  # the last one in each domain
    doubt: Doubt = field(default_factory=Doubt)
    recent: Domain | None = None  # the style and look of the last few keyframes in this domain

    @property
    def outlier(self) -> bool:
        """The last frame fitted no domain."""
        return self.odd_frames > 0

    def enter(self, domain: Domain) -> Domain:
        if domain is not self.domain:
            if self.domain is None or domain.condition != self.domain.condition:
                self.doubt.clear()
            self.domain, self.recent = domain, None
        return domain

    def remember(self, domain: Domain, style: np.ndarray, summary: FrameSummary) -> None:
        recent = self.recent or domain
        self.recent = replace(
            domain,
            prototype=recent.prototype + (style - recent.prototype) / RECENT_KEYFRAMES,
            traits=recent.traits + (summary.traits - recent.traits) / RECENT_KEYFRAMES,
        )
        self.keyframes[domain.id] = summary

    def is_keyframe(self, domain: Domain, summary: FrameSummary) -> bool:
        """Learning counts new views, not frames, so it goes alike at 1 Hz and 30 Hz, and rests while parked."""
        last = self.keyframes.get(domain.id)
        return last is None or domain.keyframes < FIRST_KEYFRAMES or summary.differs_from(last)
