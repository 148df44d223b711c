"""Making models: a new one, one with other classes, and the folder that holds one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tta_ros.classes import Classes
from tta_ros.models.body import Body
from tta_ros.models.card import CARD_FILE, Card, write_card_file
from tta_ros.models.loading import read_checkpoint
from tta_ros.models.segformer import SegFormer
from tta_ros.models.smp_models import SmpModel

UNLIKELY = -3.0  # an added class's first logit, against the mean class's
_DEPTHS = ([2, 2, 2, 2], [2, 2, 2, 2], [3, 4, 6, 3], [3, 4, 18, 3], [3, 8, 27, 3], [3, 6, 40, 3])


def new_model(name: str, classes: Classes, encoder: str = "", seed: int = 0) -> tuple[Body, Card]:
    """One of config.NEW_MODELS. Its weights are random, but for those of an ImageNet `encoder`."""
    body: SegFormer | SmpModel
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if name.startswith("segformer-b"):
            body = SegFormer({**_segformer_shape(int(name[-1])), "num_labels": len(classes)})
        else:
            resnet = name.replace("deeplabv3plus-r", "resnet")
            body = SmpModel({"_model_class": "DeepLabV3Plus", "encoder_name": resnet, "classes": len(classes)})
    if encoder:
        body.take_encoder(read_checkpoint(encoder))
    return body.eval(), replace(body.card, classes=classes)


def _segformer_shape(size: int) -> dict[str, Any]:
    return {
        "hidden_sizes": [64, 128, 320, 512] if size else [32, 64, 160, 256],
        "depths": _DEPTHS[size],
        "decoder_hidden_size": 768 if size > 1 else 256,
    }


@torch.no_grad()
def change_classes(body: Body, old: Classes, names: Sequence[str]) -> Classes:
    """Give `body` these classes, in place. Those it had keep their weights and colours."""
    # Names may repeat, so a class that keeps its place is not looked up.
    rows = [
        index if old.names[index : index + 1] == (name,) else old.names.index(name) if name in old.names else -1
        for index, name in enumerate(names)
    ]
    for layer in body.classifiers:
        bias = layer.weight.new_zeros(len(old)) if layer.bias is None else layer.bias
        layer.weight = nn.Parameter(torch.cat([layer.weight, layer.weight.mean(0, keepdim=True)])[rows])
        layer.bias = nn.Parameter(
            torch.cat([bias, bias.mean(0, keepdim=True) + UNLIKELY / len(body.classifiers)])[rows]
        )
        layer.out_channels = len(names)
    fresh = Classes.named(names).colours
    return Classes(tuple(names), tuple(old.colours[row] if row >= 0 else fresh[i] for i, row in enumerate(rows)))


def save_model(body: Body, card: Card, folder: Path) -> None:
    assert card.classes
    folder.mkdir(parents=True, exist_ok=True)
    body.save(folder, card.classes.names)
    write_card_file(card, folder / CARD_FILE)
