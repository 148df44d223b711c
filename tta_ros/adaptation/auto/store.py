"""Each domain's state. The learner hands in whole ones, so the camera's thread never sees half a step."""

import threading
from collections.abc import Collection
from dataclasses import dataclass

from tta_ros.adaptation.auto.state import DomainState
from tta_ros.domains.matcher import Domain


class DomainStore:
    def __init__(self, states: dict[int, DomainState] | None = None) -> None:
        self.states = states or {}  # replaced, never changed, so it can be read without the lock
        self._good = dict(self.states)
        self._lock = threading.Lock()

    def serving(self, domain: Domain) -> DomainState | None:
        """Its own state or, until it has one, that of the domain that it grew out of."""
        states = self.states
        return states.get(domain.id) or (states.get(domain.parent) if domain.parent is not None else None)

    def publish(self, domain: int, state: DomainState, *, after: DomainState | None) -> None:
        """Unless the state that it was learned from has been rolled back meanwhile."""
        with self._lock:
            if self.states.get(domain) is after:
                self.states = self.states | {domain: state}

    def confirm(self, domain: int, state: DomainState) -> None:
        with self._lock:
            self._good[domain] = state

    def roll_back(self, domain: int) -> None:
        with self._lock:
            failed, good = self.states.get(domain), self._good.pop(domain, None)
            others = {key: state for key, state in self.states.items() if key != domain}
            self.states = others | {domain: good} if good and good is not failed else others

    def keep_only(self, domains: Collection[int]) -> None:
        with self._lock:
            self.states = {key: state for key, state in self.states.items() if key in domains}
            self._good = {key: state for key, state in self._good.items() if key in domains}


@dataclass
class Served:
    """The state behind one mask, as the guard sees it."""

    store: DomainStore
    domain: int
    state: DomainState | None

    def has_learned(self) -> bool:
        return self.state is not None and bool(self.state.strength or self.state.uses_learned)

    def confirm(self) -> None:
        if self.state:
            self.store.confirm(self.domain, self.state)

    def roll_back(self) -> None:
        self.store.roll_back(self.domain)
        self.state = self.store.states.get(self.domain)
