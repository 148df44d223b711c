"""The state file: domains, their names, and every bank's rows."""

from collections.abc import Mapping
from pathlib import Path

import torch

from tta_ros.domains.bank import Bank
from tta_ros.domains.matcher import Domain, Matcher
from tta_ros.errors import StateError
from tta_ros.storage import Stored

KIND = "state file"
_ARRAYS = ("prototype", "traits")


def snapshot(model: str, method: str, matcher: Matcher, bank: Bank, shared: Bank, profile: str) -> Stored:
    """A copy that stays as it is while learning goes on."""
    bank.put_back()
    rows = {f"set/{key}": bank.unpack(row.cpu()) for key, row in bank.rows.items()}
    rows["shared"] = shared.unpack(shared.working.cpu().clone())
    arrays = {f"{prefix}/{name}": tensor.numpy() for prefix, row in rows.items() for name, tensor in row.items()}
    arrays |= {f"{key}/{domain.id}": getattr(domain, key) for domain in matcher.domains for key in _ARRAYS}
    domains = [{key: value for key, value in vars(domain).items() if key not in _ARRAYS} for domain in matcher.domains]
    facts = {
        "method": method,
        "profile": profile,
        "next_id": matcher.next_id,
        "domains": domains,
        "sets": list(bank.rows),
    }
    return Stored(KIND, model, facts, arrays)


def write(stored: Stored, path: Path) -> None:
    """Replaces nothing but an earlier state of the same model and method."""
    if path.exists() and path.stat().st_size:
        try:
            _read(path, stored.model, stored.facts["method"])
        except StateError as error:
            raise StateError(f"{error}; it is left as it is") from error
    stored.write(path)


def restore(path: Path, model: str, method: str, matcher: Matcher, bank: Bank, shared: Bank) -> str | None:
    """Everything is checked before anything changes. Returns the profile it was learned with, if the file says."""
    stored = _read(path, model, method)
    domains = domains_in(stored)
    if len(domains) > matcher.capacity:
        raise StateError(f"the {KIND} {path} holds {len(domains)} domains: raise max_domains to keep them all")

    def row(bank: Bank, prefix: str) -> torch.Tensor:
        state = bank.unpack(bank.initial)
        kept = {
            name: torch.tensor(stored.arrays[key]) for name in state if (key := f"{prefix}/{name}") in stored.arrays
        }
        return bank.pack(state | kept)

    rows, common = {key: row(bank, f"set/{key}") for key in stored.facts["sets"]}, row(shared, "shared")
    bank.clear(rows)
    shared.working.copy_(common)
    matcher.domains, matcher.next_id = domains, stored.facts["next_id"]
    return stored.facts.get("profile")


def domains_in(stored: Stored) -> list[Domain]:
    return [
        Domain(**facts | {key: stored.arrays[f"{key}/{facts['id']}"] for key in _ARRAYS})
        for facts in stored.facts["domains"]
    ]


def rename_in_file(path: Path, names: Mapping[int, str]) -> None:
    stored = Stored.read(path, KIND)
    domains = {facts["id"]: facts for facts in stored.facts["domains"]}
    for id_, name in names.items():
        if id_ not in domains:
            raise StateError(f"{path} has no domain {id_}; it has {', '.join(map(str, domains)) or 'none'}")
        domains[id_].update(name=name, named_by_user=True)
    stored.write(path)


def _read(path: Path, model: str, method: str) -> Stored:
    stored = Stored.read(path, KIND, model)
    if stored.facts["method"] != method:
        raise StateError(f"the {KIND} {path} was made with method '{stored.facts['method']}', not '{method}'")
    return stored
