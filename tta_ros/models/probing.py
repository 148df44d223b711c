"""What a network takes and gives, found by running it."""

import logging
from dataclasses import replace

import torch
from torch import Tensor, nn

from tta_ros.errors import ModelError
from tta_ros.models.body import Body
from tta_ros.models.card import SMALL, Card, Size
from tta_ros.models.network import logits_of

GREY_MEAN, GREY_STD = 0.449, 0.226  # ImageNet's, over its three channels


@torch.no_grad()
def prepare(body: nn.Module, card: Card) -> Card:
    """Make `body` take a float32 RGB image, and complete its card with its classes and the sizes that it needs."""
    body.cpu().float().eval()
    squares = [card.fit((side, side), (side, side)) for side in (SMALL, 2 * SMALL, 4 * SMALL)]
    inputs = [(channels, size) for size in (*squares, card.input_size) for channels in (3, 1)]
    found = next((each for each in inputs if not _fault(body, *each)), None)
    if not found:
        fault = _fault(body, 3, card.input_size)
        raise ModelError(
            f"the model fails on an image of {card.input_size[0]}x{card.input_size[1]} ({fault}). "
            "If it takes one size only, give that as 'input_size' in its card"
        ) from fault
    channels, size = found
    if size != squares[0]:
        takes_larger = not _fault(body, channels, card.fit(size, (size[0] + 1, size[1] + 1)))
        card = replace(card, least_side=min(size)) if takes_larger else replace(card, only_size=size)
    if channels == 1:
        card = _for_one_channel(card)
        for module in (body, body.model) if isinstance(body, Body) else (body,):  # `bench` runs the inner one alone
            module.register_forward_pre_hook(_to_grey)
    return replace(card, classes=card.classes_for(logits_of(body(card.blank_image())).shape[1]))


def _fault(body: nn.Module, channels: int, size: Size) -> Exception | None:
    try:
        body(torch.zeros(1, channels, size[1], size[0]))
    except (RuntimeError, ValueError, AssertionError) as error:  # the ways in which layers refuse a shape
        return error
    return None


def _for_one_channel(card: Card) -> Card:
    """With one mean and std for all three, the grey of the normalised image is the normalised grey image."""
    if len(set(card.mean)) == len(set(card.std)) == 1:
        return card
    logging.getLogger("tta_ros").warning(
        f"The model takes one channel, and its card gives no single mean and std: {GREY_MEAN} and {GREY_STD} stand in."
    )
    mean, std = (
        values if len(set(values)) == 1 else (grey,) * 3
        for values, grey in ((card.mean, GREY_MEAN), (card.std, GREY_STD))
    )
    return replace(card, mean=mean, std=std)


def _to_grey(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor] | None:
    if inputs[0].shape[1] == 1:
        return None
    red, green, blue = inputs[0].split(1, dim=1)
    return (0.299 * red + 0.587 * green + 0.114 * blue,)
