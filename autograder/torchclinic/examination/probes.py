"""What both kinds of examination do after the user's code has run: explain, and try again."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from torch import nn

from torchclinic import torch_internals
from torchclinic.diagnosis.detectors.devices import find_lost_state, whole_on
from torchclinic.diagnosis.detectors.mixing import find_mixing
from torchclinic.diagnosis.finding import Findings
from torchclinic.diagnosis.observing.crash import read_crash
from torchclinic.diagnosis.observing.events import Model
from torchclinic.diagnosis.observing.observer import Observer
from torchclinic.errors import ClinicError


@contextmanager
def hushed() -> Iterator[None]:
    """What the model prints or warns of in our runs of it would only confuse."""
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


def bare(module: nn.Module) -> nn.Module:
    """DistributedDataParallel would wait for the other processes."""
    while True:
        if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            module = module.module
        elif inner := torch_internals.uncompiled(module):
            module = inner[0]
        else:
            return module


def explain(observer: Observer, error: BaseException) -> str:
    """Tell the detectors of an error, and return it in words."""
    with hushed(), observer.aside("the error"):
        crash = read_crash(error)
        if isinstance(error, ClinicError):
            return f"the rest of the run: {crash.message}"
        observer.tell("crashed", crash)
        place = f" at {crash.place}" if crash.place else ""
        return f"what comes after the `{type(error).__name__}`{place}: {crash.message}"
    return f"what comes after the `{type(error).__name__}`."


def probe(model: Model, inputs: Any, findings: Findings) -> None:
    module = model.module
    ids = module.device_ids if isinstance(module, nn.DataParallel) else []
    with hushed():
        with findings.trying("state that replicas lose"):
            for finding in find_lost_state(model, *inputs) if len(ids) > 1 else ():
                findings.add(finding)
        with findings.trying("whether the samples of a batch mix"):
            alone = whole_on(ids[0], inputs) if ids else inputs
            for finding in find_mixing(Model(bare(module), model.name), alone, findings):
                findings.add(finding)
