"""The one training loop."""

import math
import os
import time
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from tta_ros.config import Training
from tta_ros.errors import SettingError
from tta_ros.frames.overlap import in_background
from tta_ros.progress import progress
from tta_ros.training.checkpoint import Checkpoint
from tta_ros.training.distributed import DistributedContext
from tta_ros.training.task import TrainingTask

WARM_UP = 0.05  # of the steps
CLASSIFIER_BOOST = 10
WEIGHT_DECAY = 0.01
MAX_GRADIENT = 1.0
SAVE_PERIOD = 30.0  # seconds
PERIOD_IN_SAVES = 20  # a large model is saved less often


def train(task: TrainingTask, settings: Training, world: DistributedContext, checkpoint: Checkpoint) -> None:
    task.to(world.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = _optimiser(task, settings.learning_rate)
    scaler = torch.amp.GradScaler(world.device.type, enabled=task.student.precision == torch.float16)
    done = checkpoint.restore(task, optimiser)
    loss_of = nn.parallel.DistributedDataParallel(task, find_unused_parameters=True) if world.size > 1 else task
    stages = min(task.stages, settings.steps)
    bounds = [settings.steps * stage // stages for stage in range(stages + 1)]
    with progress(None, settings.steps, "step", "training", done) as bar:
        for stage, (first, end) in enumerate(pairwise(bounds)):
            task.stage = stage
            if done <= first:
                task.begin()
            steps, due = range(max(done, first), end), time.monotonic() + SAVE_PERIOD
            batches = in_background(partial(_batch, task, settings, world), steps, _loading_threads(world))
            for step, batch in zip(steps, batches, strict=True):
                torch.manual_seed(settings.seed + step * world.size + world.rank)  # for dropout
                loss = loss_of(*(part.to(world.device, non_blocking=True) for part in batch))
                _step(loss, optimiser, scaler, _pace(step, settings.steps))
                task.after_step()
                bar.update()
                if step + 1 == end or time.monotonic() > due:
                    if not task.student.body.classifier.weight.isfinite().all():
                        raise SettingError(f"training diverged by step {step + 1}: lower learning_rate")
                    bar.set_postfix(loss=loss.item())
                    started = time.monotonic()
                    checkpoint.save(task, optimiser, step + 1)
                    due = started + max(SAVE_PERIOD, PERIOD_IN_SAVES * (time.monotonic() - started))
            world.barrier()  # nobody begins a stage before the last one is saved


def _optimiser(task: TrainingTask, rate: float) -> torch.optim.Optimizer:
    """A trained model's classifier may have new rows, which must move further than the rest."""
    classifier = list(task.student.body.classifier.parameters())
    rest = [p for p in task.student.parameters() if all(p is not other for other in classifier)]
    boost = 1 if task.student.training else CLASSIFIER_BOOST
    groups = [{"params": rest, "peak": rate}, {"params": classifier, "peak": boost * rate}]
    return torch.optim.AdamW(groups, rate, weight_decay=WEIGHT_DECAY, fused=True)


def _batch(task: TrainingTask, settings: Training, world: DistributedContext, step: int) -> list[Tensor]:
    """Seeded by the step, so that a resumed run draws what an unbroken one would."""
    random = np.random.default_rng([settings.seed, step, world.rank])
    crops = [task.draw(place, random) for place in range(settings.batch + task.extra)]
    return [torch.from_numpy(np.stack(parts)) for parts in zip(*crops, strict=True)]


def _step(loss: Tensor, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler, pace: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = pace * group["peak"]
    scaler.scale(loss).backward()
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    for p in parameters:
        # A 1x1 kernel has two spellings of one layout, and torch 2.4's fused AdamW on CUDA refuses a mix.
        if p.grad is not None and p.grad.stride() != p.stride():
            p.grad = torch.empty_like(p).copy_(p.grad)
    scaler.unscale_(optimiser)
    nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT)
    scaler.step(optimiser)
    scaler.update()
    optimiser.zero_grad()


def _pace(step: int, steps: int) -> float:
    return min(1.0, (step + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def _loading_threads(world: DistributedContext) -> int:
    return 1 if world.device.type == "cpu" else min(4, os.cpu_count() or 1)
