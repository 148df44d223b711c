"""Models from the Hugging Face hub. A vehicle is often out of reach of it, so what is cached is used without asking."""

import re
from pathlib import Path

from tta_ros.errors import ModelError

PATIENCE = 10.0  # seconds that the hub has to answer


def is_hub_id(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) is not None


def locate(name: str, *patterns: str) -> Path:
    """A folder as it is, or a hub id's snapshot with its JSON files and those of `patterns` that it has.

    The first pattern names the weights: a cached snapshot without them is a download that was cut short.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if not is_hub_id(name):
        raise ModelError(f"'{name}' is neither a folder nor a Hugging Face id")
    return cached(name, *patterns) or _download(name, *patterns)


def cached(name: str, *patterns: str) -> Path | None:
    """What `locate` finds without the network."""
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=["*.json", *patterns], local_files_only=True))
    except (OSError, ValueError):  # not there, or not whole; or no valid id, which the download will say
        return None
    return folder if all(any(folder.glob(needed)) for needed in ("*.json", *patterns[:1])) else None


def _download(name: str, *patterns: str) -> Path:
    from huggingface_hub import model_info, snapshot_download

    try:
        model_info(name, timeout=PATIENCE)  # the download's own first request has no time limit
        return Path(snapshot_download(name, allow_patterns=["*.json", *patterns]))
    except Exception as error:  # the hub's client and its HTTP library share no base class
        reason = " ".join(str(error).split())[:200]
        raise ModelError(f"'{name}' is no folder here, and could not be downloaded: {reason}") from error
