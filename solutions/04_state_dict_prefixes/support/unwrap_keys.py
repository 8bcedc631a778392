"""Exercise 3: remove what wrappers added, wherever they were."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from support.fixtures import Net, differing, listed, numbered, values_of
from support.renaming import as_mapping, entries, new_keys, require_no_extras, require_unchanged
from torchclinic import views
from torchclinic.checks import Exercise, Wrong, diagnose

Unwrapper = Callable[[Any, Net], object]

exercise = Exercise(
    "unwrap_keys",
    "Undo any wrapping",
    names=("unwrap_keys",),
    hints=(
        'Work with whole parts, not with letters: `key.split(".")` gives a list in which '
        "`module` and `feature_module` cannot be confused.",
        "A saved key cannot tell you which of its `module` parts are real. The keys of "
        "`model.state_dict()` can. What do a saved key and the model's key for the same tensor "
        "have in common?",
        "Find a way to boil a key down, so that a saved key and its partner in the model boil "
        "down to the same thing. Then you can use one to look up the other.",
    ),
)


def require_unwraps(
    unwrap: Unwrapper,
    layers: Mapping[str, str],
    strangers: tuple[str, ...] = (),
    unsaved: tuple[str, ...] = (),
    sort: bool = False,
    tied: tuple[str, ...] = (),
) -> None:
    """`layers` maps each saved layer's path to its path in the model.

    The checkpoint also has the keys `strangers`, and the model also has the layers `unsaved`.
    The model's layers `tied` have one weight between them.
    """
    model = Net(*unsaved, *layers.values())
    for path in tied[1:]:
        model.get_submodule(path).weight = model.get_submodule(tied[0]).weight
    wanted = {
        f"{saved}.{name}": f"{path}.{name}"
        for saved, path in layers.items()
        for name in model.get_submodule(path).state_dict()
    } | {key: key for key in strangers}
    state = numbered(sorted(wanted) if sort else wanted)
    own = model.state_dict()
    for key in state.keys() - set(strangers):
        state[key] = torch.full_like(own[wanted[key]], state[key].max().item())
    before, values = entries(state), values_of(model)
    no_partner = Wrong(
        "stranger_raises",
        f"Your code raised an error when the checkpoint had {listed(strangers)}.",
        "The model has nothing for such a key. It should come through as it is.",
    )
    with diagnose(no_partner, (LookupError, StopIteration) if strangers else ()):
        result = as_mapping(unwrap(state, model))
    require_unchanged(state, before)
    if differing(model, values):
        raise Wrong(
            "changes_model",
            f"The model's {listed(differing(model, values))} changed.",
            "The model is there to be asked about its keys. Loading is the caller's decision.",
        )
    found = new_keys(before, result)
    # A key that went astray may have overwritten another, so report it before any lost one.
    for old in sorted(wanted, key=lambda key: key not in found):
        if found.get(old) != wanted[old]:
            diagnosis, why = _mistake(old, found.get(old), wanted[old], list(values), strangers)
            if wanted[old] in [f"{path}.weight" for path in tied]:
                diagnosis = "misses_shared_weight"
                why = (
                    f"Here {listed(tied)} share a weight. A state dict has it under each name, "
                    "but `named_parameters()` gives it only once."
                )
            fate = f"came out as `{found[old]}`" if old in found else "is not in the result"
            should = "have stayed as it is" if old in strangers else f"be `{wanted[old]}`"
            saw = f"The tensor saved as `{old}` {fate}. It should {should}."
            # The figure compares names alone, so it would call the other mistakes a match.
            shows = old not in strangers and diagnosis != "wrong_partner"
            figure = partial(views.key_match, result, model) if shows else None
            raise Wrong(diagnosis, saw, why, figure)
    require_no_extras(result, wanted)


def _mistake(
    old: str, found: object, wanted: str, model_keys: list[str], strangers: tuple[str, ...]
) -> tuple[str, str]:
    if old in strangers:
        return (
            "drops_stranger" if found is None else "renames_stranger",
            "The model has no such tensor. Left alone, the key shows up in a strict load's error "
            "under the name that it has in the file.",
        )
    if found is None:
        why = "Was that key skipped, or did another one get the same new name?"
        if lookalikes := [p for p in wanted.split(".") if p != "module" and "module" in p]:
            why += f" Every letter of `{lookalikes[0]}` belongs to the model's own name."
        return "loses_tensor", why
    if found in model_keys:
        return (
            "wrong_partner",
            "That key belongs to another tensor. If the shapes agree, even a strict load will not "
            "object. Neither a key's position nor its ending is enough to identify it.",
        )
    parts, needed = str(found).split("."), wanted.split(".")
    if not set(parts) <= set(old.split(".")):
        return "cuts_names", "A wrapper adds a whole part, from dot to dot. This was half of one."
    if parts.count("module") < needed.count("module"):
        return (
            "drops_real_child",
            "This model has a child of its own called `module`. Nothing in the key says so. "
            "Which of your arguments does?",
        )
    if len(parts) > len(needed):
        return (
            "wrapper_remains",
            "A wrapper's part is still there. There may be any number of them, in any order, "
            "at any depth.",
        )
    return "wrong_name", "Only the parts that wrappers added should go."


@exercise.core("Wrappers round the whole model come off, in either order")
def outer_wrappers(unwrap: Unwrapper) -> None:
    for outer in ("module.", "_orig_mod.", "_orig_mod.module.", "module._orig_mod."):
        require_unwraps(unwrap, {f"{outer}encoder": "encoder", f"{outer}head": "head"})


@exercise.visible("Wrappers round a part of the model come off")
def inner_wrappers(unwrap: Unwrapper) -> None:
    layers = {
        "module.encoder._orig_mod.0": "encoder.0",
        "module.feature_module": "feature_module",
        "module.head.module": "head",
    }
    require_unwraps(unwrap, layers)


@exercise.visible("A real child called `module` keeps its name")
def real_child(unwrap: Unwrapper) -> None:
    require_unwraps(unwrap, {"module.block.module": "block.module", "module.head": "head"})


@exercise.visible("A key that the model has no place for stays as it is")
def stranger(unwrap: Unwrapper) -> None:
    require_unwraps(unwrap, {"module.encoder": "encoder"}, strangers=("module.decoder.bias",))
