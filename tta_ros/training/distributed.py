"""The processes that train together under torchrun. Without it, there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from tta_ros.inference.device import choose_device

PATIENCE = timedelta(hours=6)  # a process with a long bag to read keeps the others waiting


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone keeps the checkpoint and writes results, so machines need no common disk."""
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        """Everyone must call it."""
        total = values.to(self.device, copy=True)
        if self.size > 1:
            dist.all_reduce(total)
        return total

    def barrier(self) -> None:
        """Wait for the slowest. NCCL only queues a sum on the device: reading the result is what waits."""
        self.sum(torch.zeros(())).item()

    def follow_leader(self, tensors: list[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(message := tensor.to(self.device).contiguous(), 0)
            tensor.copy_(message)


@contextmanager
def join_processes(device_name: str) -> Iterator[DistributedContext]:
    device = choose_device(device_name)
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield DistributedContext(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
