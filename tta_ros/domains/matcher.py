"""Which condition is this? Style follows sudden changes, and the teacher and the last keyframes the slow ones."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tta_ros.domains.domain import MAX_REACH, ONE_CONDITION, CameraTrack, Domain
from tta_ros.domains.style import bhattacharyya
from tta_ros.domains.summary import WET, FrameSummary, describe

__all__ = ["CameraTrack", "Domain", "Matcher"]

SMOOTH = 0.008  # a smaller step from the last frame is a change of scene, not of condition,
DRIFT = 4.0  # and may lead this many reaches from the prototype
STICKINESS = 0.5  # another domain must be this much nearer before the label changes,
OVERRULE = 0.25  # or this much, if the teacher gave the two different words
ALIKE = 0.3  # two outliers must be this much nearer to each other than to any domain
RENAME_AT = (8, 32, 128, 512)  # keyframes: a look from the first frame alone can mislead
YOUNG = 3  # until the teacher has spoken this often of a domain, another word renames it instead of splitting it


class Matcher:
    def __init__(self, capacity: int, *, fixed: bool = False) -> None:
        """With `fixed`, domains are never merged or evicted: once the bank is full, the nearest one serves."""
        self.capacity, self.fixed = capacity, fixed
        self.domains: list[Domain] = []
        self.dormant: list[Domain] = []  # named by the user before a reset, and not met since
        self.next_id = 0
        self._user_names: dict[int, str] = {}

    def hear(self, track: CameraTrack, evidence: Mapping[str, float]) -> None:
        """The namer's log-probabilities. They count for the domain that the next frame is matched to."""
        track.doubt.hear({word: chance for word, chance in evidence.items() if word != WET and np.isfinite(chance)})

    def match(self, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> Domain:
        """Move `track` to this frame's domain."""
        domain = self._enter(track, self._by_style(style, track, summary))
        word = domain.condition
        if track.doubt.has_news:
            word = track.doubt.weigh(word, summary, min(domain.heard / YOUNG, 1))
            if domain.heard < YOUNG and not (track.outlier and domain.heard):
                self._name(domain, word)
                domain.heard += 1
        if word != domain.condition:
            return self._move_on(word, style, track, summary)
        if track.recent:
            gap = domain.distance(track.recent.prototype)
            word = word if domain.heard else describe(track.recent.traits)
            if gap > (ONE_CONDITION if word == domain.condition else ONE_CONDITION / 3):
                return self._move_on(word, style, track, summary)
        return domain

    def hold(self, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> Domain:
        """For a frame that says nothing about the condition: keep the label, and open nothing if there is any."""
        track.doubt.hear({})
        if track.domain is not None and track.domain in self.domains:
            return track.domain
        known = self._known(track.source) or [self.open(style, summary, track.source)]
        return self._enter(track, min(known, key=lambda domain: domain.distance(style)))

    def absorb(self, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> None:
        """Move the camera's domain towards a keyframe, and merge it with a twin if it now has one."""
        domain = track.domain
        if domain is None or domain not in self.domains:
            return
        domain.absorb(style, summary)
        ids = {other.id for other in self.domains}
        track.keyframes = {id_: last for id_, last in track.keyframes.items() if id_ in ids}
        track.remember(domain, style, summary)
        if domain.keyframes in RENAME_AT and not domain.heard:
            self._name(domain, describe(domain.traits))
        for other in self._known(domain.source):
            lesser, kept = sorted((domain, other), key=lambda d: (d.named_by_user, -d.id))
            if not self.fixed and not lesser.named_by_user and _are_twins(domain, other):
                self.domains.remove(lesser)
                if lesser.name == lesser.condition == kept.condition and not kept.named_by_user:
                    kept.name = lesser.name
                self._enter(track, kept)
                return

    def open(self, style: np.ndarray, summary: FrameSummary, source: str = "", parent: Domain | None = None) -> Domain:
        known = self.domains + self.dormant
        if len(known) >= self.capacity:
            least = min(known, key=lambda domain: (domain.named_by_user, domain is parent, self._worth(domain)))
            (self.domains if least in self.domains else self.dormant).remove(least)
        domain = Domain(self.next_id, "", style, summary.traits, source=source, parent=parent.id if parent else None)
        self._name(domain, describe(summary.traits))
        self.domains.append(domain)
        self.next_id += 1
        return domain

    def rename(self, names: Mapping[int, str]) -> None:
        self._user_names.update(names)
        for domain in self.domains + self.dormant:
            if domain.id in names:
                self._name(domain, domain.condition)

    def reset(self) -> None:
        """Forget every domain. Those that the user named wait, with their ids, for their conditions to return."""
        named = (domain for domain in self.domains + self.dormant if domain.named_by_user)
        self.domains, self.dormant = [], [replace(domain, keyframes=0, parent=None) for domain in named]
        if not self.dormant and all(id_ >= self.next_id for id_ in self._user_names):
            self.next_id = 0  # otherwise a used id would bring its name to another condition

    def _by_style(self, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> Domain:
        """The nearest prototype. One odd frame is an outlier; two alike open a domain, or three if the word stays."""
        known = [d for d in self._known(track.source) if not (d in self.dormant and _gainsaid(d, track))]
        known = known or [self.open(style, summary, track.source)]
        home = track.domain if track.domain in known else None  # another camera's frames may have merged it away
        distances = dict(zip(known, bhattacharyya(np.stack([d.prototype for d in known]), style), strict=True))
        step = np.inf if track.previous is None else bhattacharyya(track.previous, style)
        odd, track.odd_frames, track.previous = track.odd_frames, 0, style
        if home and not odd and step < SMOOTH and distances[home] < DRIFT * home.reach:
            return home  # the scene changes gradually; conditions mostly jump
        fitting = [domain for domain in known if distances[domain] <= domain.reach]
        best = min(fitting or known, key=lambda d: distances[d] / (OVERRULE if _gainsaid(d, track) else 1))
        if not fitting and self._has_room():
            gap = min(distances.values())
            vouched = home and home.heard and not _gainsaid(home, track) and gap < MAX_REACH
            track.odd_frames = odd + 1 if step < ALIKE * gap else 1
            if track.odd_frames >= (3 if vouched else 2) or not set(known) & set(self.domains):
                track.odd_frames = 0
                return self.open(style, summary, track.source)
        if home is None:
            return best
        margin = OVERRULE if home.heard and best.condition != home.condition else STICKINESS
        return best if distances[best] < margin * distances[home] else home

    def _move_on(self, word: str, style: np.ndarray, track: CameraTrack, summary: FrameSummary) -> Domain:
        """The condition has changed with no jump in style that would have shown it."""
        home = track.domain
        assert home is not None
        here = home.distance(style)
        others = [d for d in self._known(track.source) if d is not home and d.condition == word]
        domain = min(others, key=lambda d: d.distance(style), default=None)
        far = min(here / OVERRULE, MAX_REACH) if word != home.condition and home.heard else 0
        if domain is None or domain.distance(style) > max(domain.reach, far):
            if not self._has_room():
                return home
            jumped = track.outlier and here > 2 * home.reach
            domain = self.open(style, summary, track.source, None if jumped else home)
            domain.heard = min(home.heard, YOUNG)
            self._name(domain, word)
        track.odd_frames = 0
        return self._enter(track, domain)

    def _enter(self, track: CameraTrack, domain: Domain) -> Domain:
        if domain in self.dormant:
            self.dormant.remove(domain)
            self.domains.append(domain)
        return track.enter(domain)

    def _known(self, source: str) -> list[Domain]:
        return [domain for domain in self.domains + self.dormant if domain.source == source]

    def _has_room(self) -> bool:
        return not self.fixed or len(self.domains + self.dormant) < self.capacity

    def _name(self, domain: Domain, word: str) -> None:
        domain.condition = word
        if domain.id in self._user_names:
            domain.name, domain.named_by_user = self._user_names[domain.id], True
        elif not domain.named_by_user:
            domain.name = free_name(domain, self.domains + self.dormant)

    def _worth(self, domain: Domain) -> float:
        """Least is lost with a domain that has seen little and has a neighbour to take its frames."""
        others = (other for other in self._known(domain.source) if other is not domain)
        return min((other.distance(domain.prototype) for other in others), default=np.inf) * (1 + domain.keyframes)


def free_name(domain: Domain, known: list[Domain]) -> str:
    """Its condition, with a number if that is taken. A name that already suits it stays."""
    word, taken = domain.condition, {other.name for other in known if other is not domain}
    stem, _, number = domain.name.rpartition(" ")
    suits = [domain.name] if stem == word and number.isdigit() else []
    names = itertools.chain(suits, [word], (f"{word} {number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _gainsaid(domain: Domain, track: CameraTrack) -> bool:
    return bool(domain.heard) and track.doubt.latest not in ("", domain.condition)


def _are_twins(one: Domain, other: Domain) -> bool:
    told_apart = one.heard or other.heard or one.parent == other.id or other.parent == one.id
    if one is other or (told_apart and one.condition != other.condition):
        return False
    return one.distance(other.prototype) < one.spread + other.spread
