"""The process that compiles. It runs its result once, so that a crash ends here."""

import fcntl
import json
import os
import sys
from pathlib import Path

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from tta_ros.config import Settings
from tta_ros.inference import aoti
from tta_ros.inference.device import place_network
from tta_ros.inference.parameters import adapted_logits
from tta_ros.models.network import Network

KEPT = 8  # packages in the cache


@torch.no_grad()
def compile_package(network: Network, frame_statistics: bool, shapes: list[list[int]], path: Path) -> None:
    def logits(*inputs: Tensor) -> Tensor:
        return adapted_logits(network, *inputs, frame_statistics=frame_statistics)

    images, *params = (network.source.new_zeros(shape) for shape in shapes)
    examples, draft = (images.contiguous(memory_format=torch.channels_last), *params), path.with_name("draft.pt2")
    program = torch.export.export(make_fx(logits)(*examples), examples)
    torch._inductor.aoti_compile_and_package(program, package_path=str(draft), inductor_configs={"freezing": True})
    aoti.load(draft, images.device)(*examples).cpu()
    draft.replace(path)


def main() -> None:
    os.nice(19)
    values, frame_statistics, shapes = json.loads(sys.argv[1])
    settings = Settings(**values)
    network, _ = place_network(settings.model, settings)
    path = aoti.package_path(network, frame_statistics, shapes)
    fcntl.flock(os.open(path.parent, os.O_RDONLY), fcntl.LOCK_EX)  # one compiler at a time
    if not path.exists():
        compile_package(network, frame_statistics, shapes, path)
    for old in sorted(path.parent.glob("*.pt2"), key=os.path.getmtime)[:-KEPT]:
        old.unlink()
        old.with_suffix(".log").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
