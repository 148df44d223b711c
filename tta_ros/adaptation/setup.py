"""From a method's name to its adapter, with its network on the device."""

import logging
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import nn

from tta_ros.adaptation.adapter import Adapter, FrameNorm
from tta_ros.adaptation.auto.auto import Auto
from tta_ros.adaptation.in_line import InLine
from tta_ros.config import Settings
from tta_ros.errors import StateError
from tta_ros.inference.device import place_network
from tta_ros.methods.base import Method
from tta_ros.methods.compound import Compound
from tta_ros.methods.cotta import Cotta
from tta_ros.methods.eata import Eata
from tta_ros.methods.own import load_method
from tta_ros.methods.sar import Sar
from tta_ros.methods.tent import Tent
from tta_ros.models.earlier import earlier_channels, narrow_to
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile
from tta_ros.storage import Stored

BY_NAME: dict[str, type[Adapter] | type[Method]] = {
    "auto": Auto,
    "frozen": Adapter,
    "norm": FrameNorm,
    "tent": Tent,
    "eata": Eata,
    "sar": Sar,
    "cotta": Cotta,
    "compound": Compound,
}


def uses_teacher(method: str) -> bool:
    kind = BY_NAME.get(method, Method)
    return issubclass(kind, Adapter) and kind.uses_teacher


@torch.inference_mode(False)  # callers wrap inference in it by habit, and it would rule out learning
def build_adapter(
    model: str | Path | nn.Module, settings: Settings, own_profiles: Mapping[str, str], *, background: bool = False
) -> Adapter:
    """`own_profiles` is by camera. The adapter keeps the one for all other cameras under the empty name."""
    kind = BY_NAME.get(settings.method) or load_method(Path(settings.method).expanduser())
    weights_learn = issubclass(kind, Method) and kind.weights_learn
    network, common = place_network(model, settings, weights_learn=weights_learn)
    paths = {"": common, **{camera: Path(path).expanduser() for camera, path in own_profiles.items()}}
    profiles = {camera: Profile.load(path, network) for camera, path in paths.items() if path}
    for channels in (widths := {profile.moments.shape[1] for profile in profiles.values()}):
        narrow_to(network, channels)
    if widths - {network.source.shape[1]}:
        raise StateError("these profiles were made for different sets of norm layers: calibrate each camera again")
    if not network.norms and (kind is Auto or (issubclass(kind, Method) and kind.steps and not weights_learn)):
        logging.getLogger("tta_ros").warning("The model has no BatchNorm2d, LayerNorm or GroupNorm: it stays frozen.")
        kind = Adapter
    return _adapter(kind, network, settings, profiles, background)


def fitted_to(stored: Stored, adapter: Adapter) -> Adapter:
    """The adapter itself, or a new one if the state file adapts fewer of the network's layers, as 0.2.0's may."""
    network = adapter.network
    channels = stored.facts.get("channels", earlier_channels(network))
    if channels == network.source.shape[1]:
        return adapter
    adapter.wait()
    if adapter.profiles or not narrow_to(network, channels):
        raise StateError("the state file and the profile adapt different norm layers: use the profile that it had")
    adapter.close()
    kind = type(adapter.method) if isinstance(adapter, InLine) else type(adapter)
    return _adapter(kind, network, adapter.settings, {}, adapter.background)


def _adapter(
    kind: type[Adapter | Method],
    network: Network,
    settings: Settings,
    profiles: Mapping[str, Profile],
    background: bool,
) -> Adapter:
    if issubclass(kind, Method):
        return InLine(kind(network, profiles.get(""), settings), profiles)
    return kind(network, settings, profiles, background=background)
