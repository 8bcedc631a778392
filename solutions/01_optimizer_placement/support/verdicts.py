"""Verdicts that several exercises share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from torchclinic import gpus
from torchclinic.checks import NotAttempted, Wrong, diagnose


def on_each_machine(check: Callable[[torch.device], object]) -> None:
    """With no GPU and with one, so that a device mistake costs the same wherever it is marked."""
    for count, where in ((0, "cpu"), (1, "cpu"), (1, "cuda:0")):
        with gpus(count, quiet=True):
            check(torch.device(where))


@contextmanager
def starter_shows(diagnosis: str) -> Iterator[None]:
    """In this block, that one mistake is the starter's symptom."""
    try:
        yield
    except Wrong as failure:
        if failure.diagnosis != diagnosis:
            raise
        raise NotAttempted(failure.saw, failure.why, failure.figure) from None


def compares_objects() -> AbstractContextManager[None]:
    """Explain the errors that come from looking for a tensor with `==`."""
    failure = Wrong(
        "compares_values",
        "Your code compared two tensors by value.",
        "`==`, and a list's `in`, `index` and `remove`, ask whether the numbers are equal, element "
        "by element. You want to know whether it is the same object.",
    )
    return diagnose(failure, RuntimeError, match="Boolean value of Tensor|must match the size")
