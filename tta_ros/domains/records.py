"""The matcher's part of the state file. The keys here are the format; the names in the code may change."""

from typing import Any

import numpy as np

from tta_ros.domains import summary
from tta_ros.domains.matcher import Domain, Matcher, free_name
from tta_ros.storage import Stored

_FORMER_WORDS = {"dark": "night", "hazy": "fog", "noisy": "noise", "bright": "glare"}  # as 0.2.0 wrote them


def describe(matcher: Matcher) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Facts and arrays that stay as they are while matching goes on."""
    known = matcher.domains + matcher.dormant
    arrays = {f"prototype/{d.id}": d.prototype for d in known} | {f"traits/{d.id}": d.traits for d in known}
    facts = {"domains": list(map(_facts, matcher.domains)), "dormant": list(map(_facts, matcher.dormant))}
    return {"next_id": matcher.next_id, **facts}, arrays


def domains_in(stored: Stored) -> list[Domain]:
    domains = [_domain(facts, stored) for facts in stored.facts["domains"]]
    for domain, facts in zip(domains, stored.facts["domains"], strict=True):
        if "condition" not in facts and not domain.named_by_user:
            word, space, number = domain.name.partition(" ")
            domain.condition = _FORMER_WORDS.get(word, word)
            domain.name = domain.condition + space + number
            domain.name = free_name(domain, domains)
    return domains


def restore(matcher: Matcher, stored: Stored) -> None:
    dormant = [_domain(facts, stored) for facts in stored.facts.get("dormant", ())]
    matcher.domains, matcher.dormant, matcher.next_id = domains_in(stored), dormant, stored.facts["next_id"]


def _facts(domain: Domain) -> dict[str, Any]:
    return {
        "id": domain.id,
        "name": domain.name,
        "spread": domain.spread,
        "keyframes": domain.keyframes,
        "named_by_user": domain.named_by_user,
        "condition": domain.condition,
        "heard": domain.heard,
        "source": domain.source,
        "parent": domain.parent,
    }


def _domain(facts: dict[str, Any], stored: Stored) -> Domain:
    traits = stored.arrays[f"traits/{facts['id']}"]
    return Domain(
        id=facts["id"],
        name=facts["name"],
        prototype=stored.arrays[f"prototype/{facts['id']}"],
        traits=traits,
        spread=facts["spread"],
        keyframes=facts["keyframes"],
        named_by_user=facts["named_by_user"],
        condition=facts.get("condition") or summary.describe(traits),
        heard=facts.get("heard", 0),
        source=facts.get("source", ""),
        parent=facts.get("parent"),
    )
