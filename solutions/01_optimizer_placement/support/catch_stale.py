"""Exercise 7: the student's test, tried on sound and broken set-ups."""

import copy
from collections.abc import Callable

import numpy
import torch
from torch import nn
from torch.optim import Optimizer

from support.figures import links
from support.fixtures import make_model, train
from support.records import differing, first_change, record
from support.verdicts import compares_objects
from torchclinic import device
from torchclinic.checks import Exercise, Wrong, require_type

Test = Callable[[nn.Module, Optimizer], object]

exercise = Exercise(
    "catch_stale",
    "Catch a stale optimizer",
    names=("is_trained_by",),
    hints=(
        "In every broken set-up of this lesson, what did the figure show that it did not show "
        "for a sound one?",
        "A copy has the same names, shapes and values as its original, and a new optimizer has "
        "no state yet. None of those can be your evidence.",
        "Ask the question of each parameter of the model that requires a gradient, and look for "
        "it in all the groups. Asking it the other way round is a different test.",
    ),
)


def trained_pair(steps: int = 2) -> tuple[nn.Sequential, Optimizer]:
    model = make_model().to(device())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    train(model, optimizer, steps)
    return model, optimizer


def require_accepts(
    test: Test,
    model: nn.Module,
    optimizer: Optimizer,
    case: str,
    why: str,
    other: nn.Module | None = None,
) -> None:
    """`other` is a network that the optimizer also holds, which the figure must not call stale."""
    if not _verdict(test, model, optimizer):
        saw = f"Your test says `False` for {case}. That set-up is sound."
        drawn = model if other is None else nn.ModuleDict({"model": model, "other": other})
        raise Wrong("false_alarm", saw, why, links(drawn, optimizer))


def require_catches(
    test: Test, model: nn.Module, optimizer: Optimizer, case: str, why: str
) -> None:
    if _verdict(test, model, optimizer):
        saw = f"Your test says `True` for {case}. That set-up is broken."
        raise Wrong("missed_bug", saw, why, links(model, optimizer))


def _verdict(test: Test, model: nn.Module, optimizer: Optimizer) -> bool:
    before, flags = record(model, optimizer), _gradients(model)
    with compares_objects():
        verdict = test(model, optimizer)
    change = first_change(before, record(model, optimizer))
    if change or differing(flags, _gradients(model)):
        raise Wrong(
            "has_side_effects",
            f"Your test changed {change or 'the gradients of the model'}.",
            "It should be safe to call in the middle of a real run, so it may only look.",
        )
    if isinstance(verdict, torch.Tensor | numpy.bool_) and verdict.ndim == 0:
        verdict = verdict.item()
    return require_type(verdict, bool, "The result", "`True` or `False`")


def _gradients(model: nn.Module) -> dict[str, object]:
    return {
        name: {"wanted": p.requires_grad, "grad": None if p.grad is None else p.grad.clone()}
        for name, p in model.named_parameters()
    }


@exercise.core("A model with its own optimizer passes")
def accepts_sound(test: Test) -> None:
    why = "Every parameter of the model is in the optimizer's one group."
    require_accepts(test, *trained_pair(), "a model and the Adam that has been training it", why)


@exercise.core("A replaced head is caught")
def catches_new_head(test: Test) -> None:
    model, optimizer = trained_pair()
    model.head = nn.Linear(32, 5).to(device())
    why = "The body still trains, but every parameter has to. Counting them is not enough."
    require_catches(test, model, optimizer, "a model whose head was replaced", why)


@exercise.core("A copy with the original's optimizer is caught")
def catches_copy(test: Test) -> None:
    model, optimizer = trained_pair()
    why = "The shapes and the values are all equal, but the optimizer steps other objects."
    case = "a copy of a model, paired with the original's optimizer"
    require_catches(test, copy.deepcopy(model), optimizer, case, why)


@exercise.visible("An optimizer that has not stepped yet passes")
def accepts_new(test: Test) -> None:
    why = "There is no state and no gradient before the first step. Where else can you look?"
    require_accepts(test, *trained_pair(steps=0), "a new model and its new Adam", why)
