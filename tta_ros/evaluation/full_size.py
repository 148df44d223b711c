"""Full-size models with random weights, for timing without a checkpoint."""

from dataclasses import replace
from pathlib import Path

import torch

from tta_ros.classes import Classes
from tta_ros.models.making import new_model, save_model


@torch.no_grad()
def write_random_model(name: str, folder: Path) -> None:
    body, card = new_model(name, Classes.unnamed(19))
    for layer in body.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    # Or activations would grow without bound, layer by layer.
    body(torch.randn(4, 3, 64, 64, generator=torch.Generator().manual_seed(0)))
    save_model(body, replace(card, input_size=(960, 544)), folder)
