"""The faults that a user can fix. Each message names the cause."""

import difflib
from collections.abc import Iterable


class TtaError(Exception):
    """Shown as one line, without a traceback."""


class SettingError(TtaError, ValueError):
    """A setting is unknown, out of range or impossible on this machine."""


class ModelError(TtaError):
    """A model cannot be found, or its weights do not fit it."""


class FrameError(TtaError, ValueError):
    """One frame is unusable. The next may be fine."""


class DataError(TtaError):
    """A folder, video, bag or output path is unusable."""


class StateError(TtaError):
    """A state file or profile is damaged, unwritable or belongs to another model."""


class DeviceLostError(TtaError):
    """The GPU cannot be used again by this process."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Say that a name is wrong, and which valid one is nearest."""
    valid = list(valid)
    nearest = difflib.get_close_matches(name.lower(), valid, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(valid)}"
    return f"unknown {kind} '{name}': {hint}"
