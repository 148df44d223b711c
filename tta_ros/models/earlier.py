"""Profiles and state files from 0.2.0, which adapted PyTorch's own norm layers and none of their subclasses."""

import logging

from tta_ros.models.network import Network
from tta_ros.models.replacing import restore_variants, source_of


def earlier_channels(network: Network) -> int:
    return source_of([norm for norm in network.norms if norm not in network.variants]).shape[1]


def narrow_to(network: Network, channels: int) -> bool:
    """If a file's norm sets have as many channels as those layers, make `network` adapt only them, as it did then.

    Padding would not do: styles and channel products are those of the first layers, which may have changed.
    Returns whether it did. What was built on the network before must then be built again.
    """
    if not network.variants or earlier_channels(network) != channels:
        return False
    for layer in network.variants.values():
        layer.to(network.source.device)
    logging.getLogger("tta_ros").warning(
        f"This file is from a release that left {len(network.variants)} of the model's norm layers frozen, and so they "
        "stay. To adapt them too, make a new profile and start a new state file."
    )
    network.norms, network.variants = restore_variants(network.body, network.norms, network.variants), {}
    network.source = source_of(network.norms).to(network.source.device)
    return True
