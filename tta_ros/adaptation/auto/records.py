"""`auto`'s part of the state file."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tta_ros.adaptation.adapter import Report
from tta_ros.adaptation.auto.constants import TRIAL_PERIOD
from tta_ros.adaptation.auto.renormalising import Renormaliser
from tta_ros.adaptation.auto.sources import PSEUDO_SOURCE
from tta_ros.adaptation.auto.state import TEACHER, DomainState, Source, Statistics
from tta_ros.domains.records import domains_in
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile
from tta_ros.storage import Stored


def describe(states: Mapping[int, DomainState]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = {
        f"set/{id_}/{key}": array for id_, state in states.items() for key, array in state.describe_arrays().items()
    }
    return {"states": {str(id_): state.describe_facts() for id_, state in states.items()}}, arrays


def restore(stored: Stored, network: Network, profiles: Mapping[str, Profile]) -> dict[int, DomainState]:
    fresh, states, strange = DomainState.fresh(network), {}, False
    for domain in domains_in(stored):
        profile = profiles.get(domain.source)
        if arrays := stored.under(f"set/{domain.id}/"):
            if stored.format == 1:
                state = _from_format_1(stored, arrays, network, profile)
            else:
                state = fresh.restored(stored.facts["states"][str(domain.id)], arrays)
            own = state.source == profile.fingerprint if profile else state.source.startswith(PSEUDO_SOURCE)
            if state.source and not own:  # it must earn its strength again
                state, strange = replace(state, params=fresh.params, strength=0.0, uses_learned=False), True
            states[domain.id] = state
    if strange:
        logging.getLogger("tta_ros").warning("The state was learned with another profile: each domain is tried afresh.")
    return states


def facts_in(stored: Stored, domain: int) -> dict[str, Any]:
    if stored.format == 1:
        return _facts_of_format_1(stored.under(f"set/{domain}/"))
    return stored.facts.get("states", {}).get(str(domain), {})


def report(facts: Mapping[str, Any]) -> Report:
    """What was learned from the teacher counts as full strength."""
    strength, vote = max(facts.get("strength", 0.0), float(facts.get("uses_learned", False))), facts.get("vote", 0.0)
    if strength:
        return Report(strength, "", vote)
    if facts.get("trials", 0) < TRIAL_PERIOD:
        return Report(0.0, "too few keyframes so far", vote)
    if facts["judge"] == TEACHER:
        return Report(0.0, "the frozen network agrees best with the teacher", vote)
    if not facts["source"]:
        return Report(0.0, "there is no teacher, no profile and no clearer domain to go by", vote)
    return Report(0.0, "adapting makes the network no steadier", vote)


def _facts_of_format_1(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    facts: dict[str, Any] = {key: int(arrays.get(key, 0)) for key in ("keyframes", "observed")}
    return facts | {"strength": float(arrays.get("strength", 0))}


def _from_format_1(
    stored: Stored, arrays: dict[str, np.ndarray], network: Network, profile: Profile | None
) -> DomainState:
    """It held no finished parameters, and its strength scaled what was learned too."""
    facts = _facts_of_format_1(arrays)
    state = DomainState.fresh(network).restored(facts, arrays | {"latest": arrays["learned"]})
    if shared := stored.under("shared/"):
        clear = Statistics(
            *(torch.tensor(shared[key], device=network.source.device) for key in ("moments", "products"))
        )
        source = Source(f"{PSEUDO_SOURCE}{int(shared['id'])}", clear)
    else:
        name = stored.facts.get("profile") or (profile.fingerprint if profile else "unknown")
        source = Source(name, Statistics(profile.moments, profile.products) if profile else state.adapted)
    state.source, state.uses_learned = source.name, bool(state.strength and state.learned.any())
    state.params = Renormaliser(network).params(state, source, state.strength, state.strength * state.learned)
    return state
