"""From settings to a method, with its network on the device."""

import logging
from pathlib import Path

from torch import nn

from tta_ros.config import Settings
from tta_ros.methods.auto import Auto
from tta_ros.methods.base import Method
from tta_ros.methods.compound import Compound
from tta_ros.methods.cotta import Cotta
from tta_ros.methods.eata import Eata
from tta_ros.methods.norm import FrameNorm
from tta_ros.methods.own import load_method
from tta_ros.methods.sar import Sar
from tta_ros.methods.tent import Tent
from tta_ros.models.loading import load_network
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile
from tta_ros.runtime.device import choose_device, choose_precision, keep_freed_memory

BY_NAME: dict[str, type[Method]] = {
    "auto": Auto,
    "frozen": Method,
    "norm": FrameNorm,
    "tent": Tent,
    "eata": Eata,
    "sar": Sar,
    "cotta": Cotta,
    "compound": Compound,
}


def place_network(
    model: str | Path | nn.Module, settings: Settings, kind: type[Method] = Method
) -> tuple[Network, Path | None]:
    """The network, ready to run, and the profile to use with it."""
    device = choose_device(settings.device)
    network, own_profile = load_network(model)
    precision = choose_precision(settings.precision, device)
    network.place(device, precision, weights_learn=kind.weights_learn)
    keep_freed_memory()
    return network, Path(settings.profile).expanduser() if settings.profile else own_profile


def build_method(model: str | Path | nn.Module, settings: Settings) -> Method:
    kind = BY_NAME.get(settings.method) or load_method(Path(settings.method).expanduser())
    network, profile = place_network(model, settings, kind)
    if kind.steps and not kind.weights_learn and not network.norms:
        logging.getLogger("tta_ros").warning("The model has no BatchNorm2d, LayerNorm or GroupNorm: it stays frozen.")
        kind = Method
    return kind(network, Profile.load(profile, network) if profile else None, settings)
