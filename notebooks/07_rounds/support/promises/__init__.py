"""A probe for each promise: it returns if a run keeps that promise, and raises `Wrong` if not."""

from collections.abc import Callable

from support.promises import checkpoints, devices, model, training
from support.training_run import Run

PROBES: dict[str, Callable[[Run], None]] = {
    "computes": model.computes,
    "settings": model.settings,
    "owns": model.owns,
    "loss": model.loss,
    "penalty": model.penalty,
    "starts": training.starts,
    "trains": training.trains,
    "new_head": training.new_head,
    "resumes": checkpoints.resumes,
    "best": checkpoints.best,
    "imports": checkpoints.imports,
    "one_gpu": devices.one_gpu,
    "two_gpus": devices.two_gpus,
    "counts": devices.counts,
}
