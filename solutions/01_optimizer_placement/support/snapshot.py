"""Exercise 3: an independent copy of a model together with its optimizer."""

from collections.abc import Callable

import torch
from torch import nn
from torch.optim import Optimizer

from support.figures import Drawing, links, two_runs
from support.fixtures import make_model, train
from support.records import (
    Record,
    differing,
    first_change,
    listing,
    record,
    require_pair,
    setting_change,
)
from torchclinic import device
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, is_close

Snapshot = Callable[[nn.Module, Optimizer], object]
STEPS = 6

exercise = Exercise(
    "snapshot",
    "Fork a run",
    names=("snapshot",),
    hints=(
        "Copying the tangled agent kept the links, and copying the two objects did not. Count "
        "the calls to `deepcopy` in each.",
        "During one call, `deepcopy` remembers every object that it has copied. When it meets "
        "the same parameter again, it uses the same copy. The next call remembers nothing.",
        "What is the smallest object from which both the model and the optimizer can be reached?",
    ),
)


def adam_pair() -> tuple[nn.Module, Optimizer]:
    model = make_model().to(device())
    return model, torch.optim.Adam(model.parameters(), lr=0.03)


def take(snapshot: Snapshot, model: nn.Module, optimizer: Optimizer) -> tuple[nn.Module, Optimizer]:
    """Take a snapshot, and see that it is a new pair whose halves belong together."""
    before = record(model, optimizer)
    regrouped = Wrong(
        "groups_differ",
        f"The new {type(optimizer).__name__} was not given its parameters as the original was.",
        "An optimizer may have several groups, and they need not follow the order of "
        "`model.parameters()` or cover all of it.",
    )
    with diagnose(regrouped, ValueError, "parameter group|only supports 2D"):
        result = snapshot(model, optimizer)
    new_model, new_optimizer = require_pair(result, "`snapshot`")
    if change := first_change(before, record(model, optimizer)):
        raise Wrong(
            "original_changed",
            f"Taking the snapshot changed the original run: {change}.",
            "`snapshot` should only read what it is given.",
        )
    if new_model is model or new_optimizer is optimizer:
        raise Wrong(
            "not_a_copy",
            f"The {'model' if new_model is model else 'optimizer'} that you return is the very "
            "object that you were given.",
            "Both halves must be new, or training one run changes the other.",
        )
    if any(record(new_model, optimizer).groups.values()):
        raise Wrong(
            "shares_parameters",
            "The new model has the original's own parameter objects, so training either moves "
            "both.",
            "A shallow copy is a new module round the same layers.",
        )
    if any(record(model, new_optimizer).groups.values()):
        raise Wrong(
            "holds_original",
            "The new optimizer holds the **original** model's parameters.",
            "It would never move the copy. Which objects should be in its groups?",
            links(new_model, new_optimizer),
        )
    if not any(record(new_model, new_optimizer).groups.values()):
        raise NotAttempted(
            "The new optimizer holds none of the new model's parameters.",
            "It has a third set of parameters, which no model uses and no gradient reaches.",
            links(new_model, new_optimizer),
        )
    return new_model, new_optimizer


def require_forks(
    snapshot: Snapshot, model: nn.Module, optimizer: Optimizer, after: int = STEPS
) -> None:
    """Train for `after` steps and fork. Then train the copy, and the original after it."""
    early = train(model, optimizer, after)
    new_model, new_optimizer = take(snapshot, model, optimizer)
    kind = type(optimizer).__name__
    original, copied = record(model, optimizer), record(new_model, new_optimizer)

    with diagnose(Wrong("cannot_continue", f"The copy of a run with {kind} cannot take a step.")):
        losses = train(new_model, new_optimizer, STEPS)
    _require_unchanged(original, record(model, optimizer), "Training the copy", "original")
    trained = record(new_model, new_optimizer)
    with diagnose(Wrong("original_changed", f"The original {kind} can no longer take a step.")):
        expected = train(model, optimizer, STEPS)
    _require_unchanged(trained, record(new_model, new_optimizer), "Training the original", "copy")

    goal = record(model, optimizer)
    ends_apart = differing(goal.weights | goal.buffers, trained.weights | trained.buffers)
    if ends_apart or not is_close(losses, expected):
        curves = two_runs(("original", "your copy"), early, expected, losses, "snapshot")
        if type(new_optimizer) is not type(optimizer):
            raise Wrong(
                "other_optimizer",
                f"The original trains with {kind}, and the copy with "
                f"{type(new_optimizer).__name__}.",
                "`snapshot` may be given any kind of optimizer.",
                curves,
            )
        raise _why_apart(original, copied, kind, curves)

    for group in new_optimizer.param_groups:
        group["lr"] *= 0.5
    _require_unchanged(goal, record(model, optimizer), "Halving the copy's `lr`", "original")


def _require_unchanged(before: Record, after: Record, action: str, whose: str) -> None:
    if change := first_change(before, after):
        raise Wrong(
            "runs_entangled",
            f"{action} changed the {whose} run: {change}.",
            "The two runs must share no tensor. One way to share them by accident is through a "
            "state dict: it holds the live tensors, and an optimizer that loads it keeps them.",
        )


def _why_apart(original: Record, copied: Record, kind: str, curves: Drawing) -> Wrong:
    if names := differing(original.weights | original.buffers, copied.weights | copied.buffers):
        return Wrong(
            "model_differs",
            f"The copy starts with other values of {listing(names)}.",
            "Parameters and buffers should all carry over, under the same names.",
            curves,
        )
    if change := setting_change(original, copied):
        return Wrong(
            "settings_lost",
            f"The copy's {kind} is not set up like the original's. {change}",
            "An optimizer may have several groups, each with its own settings, and they need not "
            "follow the order of `model.parameters()` or cover all of it.",
            curves,
        )
    if names := differing(original.state, copied.state):
        return Wrong(
            "state_lost",
            f"The copy's {kind} lacks the original's state for {listing(names)}, so it takes "
            "different steps.",
            "The next step depends on what the optimizer remembers of earlier ones.",
            curves,
        )
    return Wrong(
        "path_differs",
        f"The copy starts with the original's values and {kind} state, yet trains differently.",
        "What else decides a step? Think of frozen parameters, shared ones and `eval()` mode.",
        curves,
    )


@exercise.core("The new optimizer holds the new model's parameters")
def is_linked(snapshot: Snapshot) -> None:
    model, optimizer = adam_pair()
    train(model, optimizer, 2)
    take(snapshot, model, optimizer)


@exercise.visible("The copy takes the original's path, and neither disturbs the other")
def same_path(snapshot: Snapshot) -> None:
    require_forks(snapshot, *adam_pair(), after=12)
