"""Exercise 1: use torch's in-place helper."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from support.fixtures import Net, differing, listed, saved_from, values_of
from support.renaming import entries, require_unchanged
from torchclinic import views
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose

Loader = Callable[[Net, dict[str, Tensor]], object]
LAYERS = ("encoder", "norm", "feature_module", "head")

exercise = Exercise(
    "load_in_place",
    "Use torch's helper",
    names=("load_in_place",),
    hints=(
        "The helper is like `list.sort()`. What is `numbers` after `numbers = numbers.sort()`?",
        "The renamed keys end up in whichever dict you give the helper. The caller's dict has to "
        "keep its keys, so which dict could you give it instead?",
    ),
)


def require_loads(load: Loader, layers: tuple[str, ...], wrapped: bool) -> None:
    trained, model = Net(*layers), Net(*layers)
    checkpoint, wanted = saved_from(trained, wrapped), values_of(trained)
    keys = list(checkpoint)
    try:
        load(model, checkpoint)
    except TypeError as error:
        if "dict-like" not in str(error) or "NoneType" not in str(error):
            raise
        saw = "`load_state_dict` was given `None` in place of a state dict."
        why = "What does the helper return, and where does it leave the renamed keys?"
        untouched = list(checkpoint) == keys
        raise (Wrong("loads_none", saw, why) if untouched else NotAttempted(saw, why)) from error
    except RuntimeError as error:
        if "key(s) in state_dict" not in str(error):
            raise
        raise _not_loaded(model, keys, wanted) from error
    if differing(model, wanted):
        raise _not_loaded(model, keys, wanted)


def _not_loaded(model: Net, keys: list[str], wanted: Mapping[str, Any]) -> Wrong:
    offered = model.offered
    strangers = [key for key in offered if key not in wanted] if offered else []
    if not strangers:
        return Wrong(
            "not_loaded",
            f"Given a checkpoint whose first key is `{keys[0]}`, the model did not get its values "
            f"for {listed(differing(model, wanted))}.",
            "The values have to reach the model that was passed in, whether or not the keys "
            "have the prefix. What do you call `load_state_dict` on, and with which keys?",
        )
    if set(strangers) <= set(keys):
        diagnosis = "prefix_remains"
        why = "The prefix is still there. Is the dict that you load the one that was renamed?"
    else:
        diagnosis = "mangled_keys"
        why = (
            "The checkpoint did not have those keys either, so the renaming damaged them. "
            "Exactly `module.` has to go, and only from the start of a key."
        )
    saw = f"The model was offered {listed(strangers)}, for which it has no place."
    return Wrong(diagnosis, saw, why, lambda: views.key_match(offered, model))


def require_keeps_checkpoint(load: Loader, layers: tuple[str, ...]) -> None:
    checkpoint = saved_from(Net(*layers), wrapped=True)
    before = entries(checkpoint)
    with diagnose(Wrong("not_loaded", "A checkpoint that fits was refused."), RuntimeError):
        load(Net(*layers), checkpoint)
    require_unchanged(checkpoint, before)


def require_refuses(load: Loader, model: Net, checkpoint: dict[str, Tensor], flaw: str) -> None:
    try:
        load(model, checkpoint)
    except RuntimeError:
        return
    raise Wrong(
        "silent_mismatch",
        f"A checkpoint that {flaw} was loaded without an error.",
        "That error is the only sign that a checkpoint and a model do not belong together. "
        "Have you switched it off, caught it, or hidden the mismatch from it?",
    )


@exercise.core("A checkpoint from a wrapped model loads")
def loads(load: Loader) -> None:
    require_loads(load, LAYERS, wrapped=True)


@exercise.visible("The caller's checkpoint keeps its keys")
def keeps_checkpoint(load: Loader) -> None:
    require_keeps_checkpoint(load, LAYERS)


@exercise.visible("A checkpoint that does not fit is refused")
def refuses(load: Loader) -> None:
    checkpoint = saved_from(Net(*LAYERS), wrapped=True)
    del checkpoint["module.head.bias"]
    require_refuses(load, Net(*LAYERS), checkpoint, "has nothing for `head.bias`")
