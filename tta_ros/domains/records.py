"""The matcher's part of the state file. The keys here are the format; the names in the code may change."""

from typing import Any

import numpy as np

from tta_ros.domains.matcher import Domain, Matcher
from tta_ros.storage import Stored


def describe(matcher: Matcher) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Facts and arrays that stay as they are while matching goes on."""
    domains = [
        {"id": d.id, "name": d.name, "spread": d.spread, "keyframes": d.keyframes, "named_by_user": d.named_by_user}
        for d in matcher.domains
    ]
    arrays = {f"prototype/{d.id}": d.prototype for d in matcher.domains}
    arrays |= {f"traits/{d.id}": d.traits for d in matcher.domains}
    return {"next_id": matcher.next_id, "domains": domains}, arrays


def domains_in(stored: Stored) -> list[Domain]:
    return [
        Domain(
            id=facts["id"],
            name=facts["name"],
            prototype=stored.arrays[f"prototype/{facts['id']}"],
            traits=stored.arrays[f"traits/{facts['id']}"],
            spread=facts["spread"],
            keyframes=facts["keyframes"],
            named_by_user=facts["named_by_user"],
        )
        for facts in stored.facts["domains"]
    ]


def restore(matcher: Matcher, stored: Stored) -> None:
    matcher.domains, matcher.next_id = domains_in(stored), stored.facts["next_id"]
