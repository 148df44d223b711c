"""Measuring a source profile on clear frames. No labels are needed."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from tta_ros.domains.style import measure_style
from tta_ros.domains.summary import FrameSummary
from tta_ros.errors import DataError
from tta_ros.methods.losses import gradient, own_label_loss, reliable_entropy
from tta_ros.methods.pseudo_labels import class_shares
from tta_ros.models.card import Size
from tta_ros.models.network import Network
from tta_ros.models.profile import Profile
from tta_ros.models.statistics import Recorder


def calibrate(network: Network, frames: Iterable[np.ndarray], input_size: Size | None = None) -> Profile:
    totals: dict[str, Tensor] = {}
    count = 0
    for rgb in frames:
        if not FrameSummary.of(rgb).blank:
            size = network.card.fit((rgb.shape[1], rgb.shape[0]), input_size)
            image = network.preprocess(torch.tensor(rgb, device=network.source.device), size)
            totals = {name: totals.get(name, 0) + value.detach() for name, value in _measure(network, image).items()}
            count += 1
    if not count:
        raise DataError("there is no frame to calibrate on that is readable and not blank")
    return Profile(**{name: total / count for name, total in totals.items()}, file=None)


@torch.no_grad()
def own_labels(
    network: Network, frames: Iterable[np.ndarray], input_size: Size | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame with the frozen network's mask, at the network's size."""
    for rgb in frames:
        if not FrameSummary.of(rgb).blank:
            size = network.card.fit((rgb.shape[1], rgb.shape[0]), input_size)
            logits = network(network.preprocess(torch.tensor(rgb, device=network.source.device), size))
            yield rgb, network.upsample(logits, size[::-1]).max(1).indices[0].byte().cpu().numpy()


@torch.enable_grad()
def _measure(network: Network, image: Tensor) -> dict[str, Tensor]:
    norm_set, recorder = network.source.clone().requires_grad_(), Recorder()
    logits = network(image, norm_set, hook=recorder)
    return {
        "style": measure_style(network, image),
        "moments": recorder.moments(),
        "products": recorder.products,
        "fisher": gradient(own_label_loss(logits), norm_set).square(),
        "class_shares": class_shares(logits.softmax(1)),
        "entropy": reliable_entropy(logits)[0],
        "input_size": torch.tensor(image.shape[:1:-1]),
    }
