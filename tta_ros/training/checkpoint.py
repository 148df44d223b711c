"""Where an interrupted run stands. The same command picks it up again."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tta_ros.errors import DataError, StateError
from tta_ros.storage import Stored
from tta_ros.training.distributed import DistributedContext

KIND = "training checkpoint"
_MOMENTS = ("exp_avg", "exp_avg_sq")


class Checkpoint:
    def __init__(self, path: Path, job: dict[str, Any], world: DistributedContext) -> None:
        """`job` is everything that decides the result, as JSON values."""
        self.path, self._job, self._world = path, job, world

    def drop_other_job(self, allowed: bool) -> None:
        try:
            earlier = Stored.read(self.path, KIND).facts["job"] if self.path.exists() else self._job
        except StateError:
            if not allowed:
                raise
            earlier = {}
        if changed := [key for key in earlier | self._job if earlier.get(key) != self._job.get(key)]:
            if not allowed:
                raise DataError(
                    f"{self.path.parent} holds an unfinished run that differs in {', '.join(changed)}: "
                    "repeat its command to resume it, or pass --overwrite to drop it"
                )
            self.path.unlink()

    def save(self, task: nn.Module, optimiser: torch.optim.Optimizer, done: int) -> None:
        if self._world.leads:
            arrays = {name: tensor.cpu().numpy() for name, tensor in _tensors(task, optimiser).items()}
            Stored(KIND, "", {"job": self._job, "done": done}, arrays).write(self.path)

    def restore(self, task: nn.Module, optimiser: torch.optim.Optimizer) -> int:
        """The number of steps already done."""
        tensors, done = _tensors(task, optimiser), torch.zeros((), dtype=torch.long)
        if self._world.leads and self.path.exists():
            stored = Stored.read(self.path, KIND)
            for name, tensor in tensors.items():
                tensor.copy_(torch.tensor(stored.arrays[name]))
            done += stored.facts["done"]
            logging.getLogger("tta_ros").warning("Resuming after step %d.", done)
        self._world.follow_leader([done, *tensors.values()])
        return int(done)


def _tensors(task: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    """The live tensors, not copies. AdamW would make its own only at the first step, too late to restore them."""
    tensors = task.state_dict()
    for index, p in enumerate(p for group in optimiser.param_groups for p in group["params"]):
        if not optimiser.state[p]:
            optimiser.state[p] = {"step": p.new_zeros(()), **{key: torch.zeros_like(p) for key in _MOMENTS}}
        tensors |= {f"optimiser.{index}.{key}": value for key, value in optimiser.state[p].items()}
    return tensors
