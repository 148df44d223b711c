"""The state file: the matcher's domains, and what a method has learned about each."""

from collections.abc import Mapping
from pathlib import Path

from tta_ros.errors import StateError
from tta_ros.storage import LATEST_FORMATS, Stored

KIND = "state file"
FORMAT = LATEST_FORMATS[KIND]


def write(stored: Stored, path: Path) -> None:
    """Replaces nothing but an earlier state of the same model and method."""
    if path.exists() and path.stat().st_size:
        try:
            read(path, stored.model, stored.facts["method"])
        except StateError as error:
            raise StateError(f"{error}; it is left as it is") from error
    stored.write(path)


def rename_in_file(path: Path, names: Mapping[int, str]) -> None:
    stored = Stored.read(path, KIND)
    domains = {facts["id"]: facts for facts in stored.facts["domains"]}
    for id_, name in names.items():
        if id_ not in domains:
            raise StateError(f"{path} has no domain {id_}; it has {', '.join(map(str, domains)) or 'none'}")
        domains[id_].update(name=name, named_by_user=True)
    stored.write(path)


def read(path: Path, model: str, method: str) -> Stored:
    stored = Stored.read(path, KIND, model)
    if stored.facts["method"] != method:
        raise StateError(f"the {KIND} {path} was made with method '{stored.facts['method']}', not '{method}'")
    return stored
