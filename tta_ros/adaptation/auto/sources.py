"""What a domain's statistics are moved towards: the camera's profile or, without one, a domain that stands in."""

from collections.abc import Mapping

from tta_ros.adaptation.auto import judge
from tta_ros.adaptation.auto.constants import MARGIN, TRIAL_PERIOD
from tta_ros.adaptation.auto.state import DomainState, Source, Statistics
from tta_ros.models.profile import Profile

PSEUDO_SOURCE = "domain "


def choose(
    profile: Profile | None, domain: int, state: DomainState, siblings: Mapping[int, DomainState]
) -> Source | None:
    """The pseudo-source is the domain that the frozen network reads best. That one itself has no source."""
    if profile:
        return Source(profile.fingerprint, Statistics(profile.moments, profile.products))

    def merit(other: int) -> float:
        incumbent = state.source == (f"{PSEUDO_SOURCE}{other}" if other != domain else "")
        return float(judge.agreement(siblings[other].overlaps)[0]) + 3 * MARGIN * incumbent

    judged = [other for other, its in siblings.items() if its.trials >= TRIAL_PERIOD or other == domain]
    best = max(judged, key=merit, default=domain)
    return None if best == domain else Source(f"{PSEUDO_SOURCE}{best}", siblings[best].frozen)
