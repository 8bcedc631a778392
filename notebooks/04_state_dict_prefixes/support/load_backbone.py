"""Exercise 5: load part of a checkpoint, and be strict about that part."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from support.fixtures import Net, differing, listed, saved_from, values_of
from support.renaming import entries, require_unchanged
from torchclinic import device, views
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose

Loader = Callable[..., object]
REFUSALS = (ValueError, RuntimeError, KeyError, AssertionError)  # only the first is right
BACKBONE = ("encoder", "norm", "feature_module")

exercise = Exercise(
    "load_backbone",
    "Load a backbone, strictly",
    names=("load_backbone",),
    hints=(
        "Set the head's keys aside, in the checkpoint and in the model's own state dict. What "
        "must be true of the two sets of keys that remain, and of their shapes?",
        "`head.weight` belongs to the child `head`. `head_norm.weight` and "
        "`attention.head.weight` do not. What do the keys of one child, and no others, start with?",
        "By the time `load_state_dict` reports anything it has already copied what it could, so "
        "do your comparing before you call it.",
    ),
)


def _call(load: Loader, model: Net, checkpoint: dict[str, Tensor], head: str) -> None:
    if head == "head":
        load(model, checkpoint)
    else:
        load(model, checkpoint, head=head)


def require_loads(
    load: Loader,
    backbone: tuple[str, ...],
    saved_head: dict[str, tuple[int, ...]],
    head: str = "head",
    head_layers: tuple[str, ...] = (),
) -> None:
    """The checkpoint holds the backbone, and tensors with the keys and shapes in `saved_head`.

    The model's head is a single layer, unless `head_layers` names layers inside it.
    """
    head_paths = [f"{head}.{layer}" for layer in head_layers] or [head]
    trained, model = Net(*backbone), Net(*backbone, *head_paths)
    checkpoint, wanted = saved_from(trained), values_of(trained)
    checkpoint.update({key: torch.randn(shape).to(device()) for key, shape in saved_head.items()})
    own_head = {key: value for key, value in values_of(model).items() if key not in wanted}
    before, original = entries(checkpoint), dict(checkpoint)

    def figure() -> Any:
        return views.key_match(original, model)

    holding = f" The model's head has the layers {listed(head_layers)}." if head_layers else ""
    refused = Wrong(
        "refuses_good",
        f'With `head="{head}"`, a checkpoint whose backbone fits was refused.{holding}',
        f"Nothing under `{head}` matters, on either side: not its keys, and not its shapes. "
        "`strict=False` forgives a missing key, but never a wrong shape.",
        figure,
    )
    with diagnose(refused, (ValueError, RuntimeError)):
        _call(load, model, checkpoint, head)
    if skipped := differing(model, wanted):
        raise Wrong(
            "skips_backbone",
            f'With `head="{head}"`, the model did not get the saved {listed(skipped)}.',
            f"The backbone is every parameter and buffer outside the one child `{head}`. "
            "Which keys does your code leave out?",
        )
    if touched := differing(model, own_head):
        raise Wrong(
            "loads_head",
            f"The model's {listed(touched)} changed.",
            "The new task's classes are not the old ones, even if there are as many of them. "
            "The head is left alone because of its name, not because of its shape.",
        )
    require_unchanged(checkpoint, before)


def require_refuses(
    load: Loader, model: Net, checkpoint: dict[str, Tensor], flaw: str, culprits: Iterable[str]
) -> None:
    """The error has to name one of `culprits`."""
    values, before, original = values_of(model), entries(checkpoint), dict(checkpoint)
    saw = f"Given a checkpoint that {flaw},"
    try:
        load(model, checkpoint)
    except REFUSALS as error:
        if changed := differing(model, values):
            raise Wrong(
                "half_loaded",
                f"{saw} your code raised an error, but had already overwritten {listed(changed)}.",
                "`load_state_dict` copies what it can before it reports what it could not. "
                "Can you find out whether the checkpoint fits without loading it?",
            ) from error
        if not isinstance(error, ValueError):
            raise Wrong(
                "wrong_error",
                f"{saw} your code raised `{type(error).__name__}`.",
                "It is right to refuse. The caller is ready to catch `ValueError`.",
            ) from error
        if not any(key in str(error) for key in culprits):
            raise Wrong(
                "vague_error",
                f"{saw} your error names no key that is at fault.",
                "Whoever meets it will have hundreds of keys to search.",
            ) from error
        require_unchanged(checkpoint, before)
        return
    raise Wrong(
        "silent_mismatch",
        f"{saw} your code raised no error.",
        "Outside the head, the load should be as strict as ever: nothing missing, nothing left "
        "over, and every shape the same.",
        lambda: views.key_match(original, model),
    )


@exercise.core("A checkpoint that matches nothing is refused")
def refuses_prefixed(load: Loader) -> None:
    model = Net(*BACKBONE, "head")
    checkpoint = saved_from(Net(*BACKBONE, "head"), wrapped=True)
    original = dict(checkpoint)
    try:
        load(model, checkpoint)
    except REFUSALS:
        return
    saw = "Every key of the checkpoint began with `module.`, and your code raised no error."
    why = "None of those keys is the model's. Who compares the two sets, if torch is told not to?"

    def figure() -> Any:
        return views.key_match(original, model)

    if model.offered is checkpoint and checkpoint.keys() == original.keys():
        raise NotAttempted(saw, why, figure)
    raise Wrong("accepts_prefixed", saw, why, figure)


@exercise.core("The backbone loads, though the heads differ in size")
def loads(load: Loader) -> None:
    require_loads(load, BACKBONE, {"head.weight": (7, 3), "head.bias": (7,)})


@exercise.visible("The head is left alone even when it would fit")
def keeps_head(load: Loader) -> None:
    require_loads(load, BACKBONE, {"head.weight": (3, 3), "head.bias": (3,)})


@exercise.visible("One missing key is refused by name, before anything is loaded")
def refuses_missing(load: Loader) -> None:
    checkpoint = saved_from(Net(*BACKBONE, "head"))
    del checkpoint["encoder.bias"]
    model = Net(*BACKBONE, "head")
    require_refuses(load, model, checkpoint, "lacks `encoder.bias`", ["encoder.bias"])
