"""Which condition is this? The nearest prototype, with domains opened, merged and evicted as the drive goes on."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tta_ros.domains.style import bhattacharyya
from tta_ros.domains.summary import FrameSummary, describe

FIRST_SPREAD = 0.0015  # assumed of a new domain, until its own frames tell
PRIOR_FRAMES = 4
REACH = 3.5  # a domain takes frames up to this many spreads from its prototype
MAX_REACH = 0.06  # or a slow sunset would stretch one domain from noon to night
SMOOTH = 0.008  # a smaller step from the last frame is a change of scene, not of condition,
DRIFT = 4.0  # and may lead this many reaches from the prototype
STICKINESS = 0.5  # another domain must be this much nearer before the label changes
FIRST_KEYFRAMES = 4  # a new domain learns from its first frames even if the view stands still
RENAME_AT = (8, 32, 128, 512)  # keyframes: a name from the first frame alone can mislead
ALIKE = 0.3  # two outliers must be this much nearer to each other than to any domain


@dataclass(eq=False)
class Domain:
    id: int
    name: str
    prototype: np.ndarray
    traits: np.ndarray  # its frames' mean look
    spread: float = FIRST_SPREAD  # the mean distance of its frames
    keyframes: int = 0
    named_by_user: bool = False

    def distance(self, style: np.ndarray) -> float:
        return float(bhattacharyya(self.prototype, style))

    @property
    def reach(self) -> float:
        return min(REACH * max(self.spread, FIRST_SPREAD), MAX_REACH)

    def absorb(self, style: np.ndarray, summary: FrameSummary) -> None:
        self.keyframes += 1
        self.traits = self.traits + (summary.traits - self.traits) / self.keyframes
        self.spread += (self.distance(style) - self.spread) / (self.keyframes + PRIOR_FRAMES)
        self.prototype = self.prototype + (style - self.prototype) / (self.keyframes + 1)


@dataclass
class CameraTrack:
    """One camera's place among the domains."""

    domain: Domain | None = None
    previous: np.ndarray | None = None  # the last frame's style
    outlier: bool = False  # the last frame fitted no domain
    keyframes: dict[int, FrameSummary] = field(default_factory=dict)  # the last one in each domain

    def is_keyframe(self, domain: Domain, summary: FrameSummary) -> bool:
        """Learning counts new views, not frames, so it goes alike at 1 Hz and 30 Hz, and rests while parked."""
        last = self.keyframes.get(domain.id)
        return last is None or domain.keyframes < FIRST_KEYFRAMES or summary.differs_from(last)


class Matcher:
    def __init__(self, capacity: int, *, fixed: bool = False) -> None:
        """With `fixed`, domains are never merged or evicted: once the bank is full, the nearest one serves."""
        self.capacity, self.fixed = capacity, fixed
        self.domains: list[Domain] = []
        self.next_id = 0
        self._user_names: dict[int, str] = {}

    def match(self, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> Domain:
        """Move `track` to this frame's domain. One odd frame is an outlier; two alike open a domain."""
        if not self.domains:
            self.open(style, summary)
        if track.domain not in self.domains:  # merged or evicted by another camera's frames
            track.domain = None
        prototypes = np.stack([domain.prototype for domain in self.domains])
        distances = dict(zip(self.domains, bhattacharyya(prototypes, style), strict=True))
        step = np.inf if track.previous is None else bhattacharyya(track.previous, style)
        current = distances[track.domain] if track.domain else np.inf
        was_outlier, track.outlier, track.previous = track.outlier, False, style
        if track.domain and not was_outlier and step < SMOOTH and current < DRIFT * track.domain.reach:
            return track.domain  # the scene changes gradually; conditions mostly jump
        fitting = [domain for domain in self.domains if distances[domain] <= domain.reach]
        best = min(fitting or self.domains, key=distances.__getitem__)
        if not fitting and not (self.fixed and len(self.domains) >= self.capacity):
            if was_outlier and step < ALIKE * distances[best]:
                track.domain = self.open(style, summary)
                return track.domain
            track.outlier = True
        if track.domain is None or distances[best] < STICKINESS * current:
            track.domain = best
        return track.domain

    def hold(self, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> Domain:
        """For a frame that says nothing about the condition: keep the label, and open nothing if there is any."""
        if track.domain is None or track.domain not in self.domains:
            track.domain = min(self.domains or [self.open(style, summary)], key=lambda d: d.distance(style))
        return track.domain

    def absorb(self, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> None:
        """Move the camera's domain towards a keyframe, and merge it with a twin if it now has one."""
        domain = track.domain
        if domain is None:
            return
        domain.absorb(style, summary)
        known = {other.id for other in self.domains}
        track.keyframes = {id_: last for id_, last in track.keyframes.items() if id_ in known} | {domain.id: summary}
        if domain.keyframes in RENAME_AT:
            self._name(domain)
        for other in self.domains:
            if other is not domain and other.distance(domain.prototype) < other.spread + domain.spread:
                lesser, kept = sorted((domain, other), key=lambda d: (d.named_by_user, -d.id))
                if not self.fixed and not lesser.named_by_user:
                    self.domains.remove(lesser)
                    track.domain = kept
                    return

    def open(self, style: np.ndarray, summary: FrameSummary) -> Domain:
        if len(self.domains) >= self.capacity:
            self.domains.remove(min(self.domains, key=self._worth))
        domain = Domain(self.next_id, "", style, summary.traits)
        self._name(domain)
        self.domains.append(domain)
        self.next_id += 1
        return domain

    def rename(self, names: Mapping[int, str]) -> None:
        self._user_names.update(names)
        for domain in self.domains:
            if domain.id in names:
                self._name(domain)

    def _name(self, domain: Domain) -> None:
        word, taken = describe(domain.traits), {other.name for other in self.domains}
        if domain.id in self._user_names:
            domain.name, domain.named_by_user = self._user_names[domain.id], True
        elif not domain.named_by_user and not domain.name.startswith(word):
            names = itertools.chain([word], (f"{word} {number}" for number in itertools.count(2)))
            domain.name = next(name for name in names if name not in taken)

    def _worth(self, domain: Domain) -> tuple[bool, float]:
        """Least is lost with a domain that has seen little and has a neighbour to take its frames."""
        gap = min((other.distance(domain.prototype) for other in self.domains if other is not domain), default=0)
        return domain.named_by_user, gap * (1 + domain.keyframes)
