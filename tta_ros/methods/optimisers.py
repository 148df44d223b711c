"""Adam and SGD over one flat tensor.

torch.optim owns its state and can only skip a step from the host. Here the state is part of a domain's row, and
`when` skips a step on the device.
"""

import torch
from torch import Tensor

from tta_ros.domains.bank import State


def adam_state(parameters: Tensor) -> State:
    return {"momentum": torch.zeros_like(parameters), "power": torch.zeros_like(parameters), "steps": torch.zeros(())}


@torch.no_grad()
def adam(parameters: Tensor, grad: Tensor, state: State, rate: float | Tensor, when: Tensor | None = None) -> None:
    gate = 1.0 if when is None else when.float()
    steps = state["steps"].add_(gate).clamp_min(1)
    momentum = state["momentum"].lerp_(grad, 0.1 * gate)
    power = state["power"].lerp_(grad.square(), 0.001 * gate)
    parameters.sub_(momentum / ((power / (1 - 0.999**steps)).sqrt() + 1e-8) * (gate * rate / (1 - 0.9**steps)))


@torch.no_grad()
def sgd(parameters: Tensor, grad: Tensor, state: State, rate: float, when: Tensor) -> None:
    momentum = state["momentum"]
    momentum.copy_(torch.where(when, 0.9 * momentum + grad, momentum))
    parameters.sub_(momentum * (rate * when))
