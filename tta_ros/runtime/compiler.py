"""The process that compiles. It tries its result as the node will run it, so that a failure ends here."""

import fcntl
import json
import os
import sys
from pathlib import Path

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from tta_ros.config import Settings
from tta_ros.frames.simulation import simulate
from tta_ros.methods.setup import build_method
from tta_ros.runtime import compiled
from tta_ros.runtime.pipeline import Pipeline

KEPT = 8  # packages in the cache
AGREEMENT = 0.9  # rounding alone moves a few pixels; a fault moves most


@torch.no_grad()
def compile_masks(pipeline: Pipeline, path: Path) -> None:
    method, draft = pipeline.method, path.with_name("draft.pt2")
    pipeline.look(next(simulate(["fog"], 1)).rgb)
    expected, inputs = pipeline.predict(to_learn=False).mask.copy(), method.inputs()

    def masks(image: Tensor, *state: Tensor) -> Tensor:
        method.rebind(*state)
        return pipeline.pack(method.predict(image))

    examples = tuple(tensor.clone() for tensor in (pipeline.image, *inputs))
    program = torch.export.export(make_fx(masks)(*examples), examples)
    torch._inductor.aoti_compile_and_package(program, package_path=str(draft), inductor_configs={"freezing": True})
    method.rebind(*inputs)
    pipeline.stages["infer"] = compiled.load(draft, method, pipeline.image)
    if (agreement := (pipeline.predict(to_learn=False).mask == expected).mean()) < AGREEMENT:
        raise RuntimeError(f"the compiled masks agree on only {agreement:.0%} of the pixels")
    draft.replace(path)


def main() -> None:
    os.nice(19)
    values, input_size, mask_size = json.loads(sys.argv[1])
    settings, sizes = Settings(**values), (tuple(input_size), tuple(mask_size))
    method = build_method(settings.model, settings)
    path = compiled.package_path(method, sizes)
    fcntl.flock(os.open(path.parent, os.O_RDONLY), fcntl.LOCK_EX)  # one compiler at a time
    if not path.exists():
        compile_masks(Pipeline(method, *sizes), path)
    for old in sorted(path.parent.glob("*.pt2"), key=os.path.getmtime)[:-KEPT]:
        old.unlink()
        old.with_suffix(".log").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
