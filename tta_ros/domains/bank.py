"""Each domain's learned state as one flat row, so that switching domain is two copies and no recapture."""

from collections import Counter
from collections.abc import Collection

import torch
from torch import Tensor

State = dict[str, Tensor]
ALIGNMENT = 64  # elements; GPU kernels want aligned pointers
STEPS_BETWEEN_MARKS = 20


class Bank:
    """Methods compute on `state`, whose tensors are views of `working` and never move."""

    def __init__(self, initial: State, device: torch.device) -> None:
        self._shapes = {name: tensor.shape for name, tensor in initial.items()}
        self._sizes = [-(-tensor.numel() // ALIGNMENT) * ALIGNMENT for tensor in initial.values()]
        self.working = torch.zeros(sum(self._sizes), device=device)
        self.state = self.unpack(self.working)
        self.initial = self.pack(initial)
        self.clear()

    def clear(self, rows: dict[int, Tensor] | None = None) -> None:
        """Start again, from nothing or from saved rows. A row is replaced, never changed in place."""
        self.active: int | None = None
        self.rows = rows or {}
        self._good: dict[int | None, Tensor] = dict(self.rows.items())
        self._unmarked_steps: Counter[int | None] = Counter()
        self.working.copy_(self.initial)

    def unpack(self, row: Tensor) -> State:
        pieces = zip(self._shapes.items(), row.split(self._sizes) if self._sizes else (), strict=True)
        return {name: piece[: shape.numel()].view(shape) for (name, shape), piece in pieces}

    def pack(self, state: State) -> Tensor:
        row = torch.zeros_like(self.working)
        for name, view in self.unpack(row).items():
            view.copy_(state[name])
        return row

    def select(self, key: int) -> None:
        if key != self.active:
            self.put_back()
            self.working.copy_(self.rows.get(key, self.initial))
            self.active = key

    def put_back(self) -> None:
        if self.active is not None:
            self.rows[self.active] = self.working.clone()

    def keep_only(self, keys: Collection[int]) -> None:
        self.rows = {key: row for key, row in self.rows.items() if key in keys}
        self._good = {key: row for key, row in self._good.items() if key in keys}
        self._unmarked_steps = Counter({key: self._unmarked_steps[key] for key in keys})
        if self.active not in keys:
            self.active = None

    def count_step(self) -> None:
        self._unmarked_steps[self.active] += 1

    def has_learned(self) -> bool:
        return not self.working.equal(self.initial)

    def confirm(self) -> None:
        if self._unmarked_steps[self.active] >= STEPS_BETWEEN_MARKS:
            self._good[self.active] = self.working.clone()
            del self._unmarked_steps[self.active]

    def roll_back(self) -> None:
        """To the last good state. If that fails too before it is confirmed, to the source."""
        self.working.copy_(self._good.pop(self.active, self.initial))
