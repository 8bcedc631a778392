"""Exercise 2: remove a prefix, and nothing else."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from support.fixtures import listed, numbered
from support.renaming import as_mapping, entries, new_keys, require_no_extras, require_unchanged
from torchclinic import views
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose

Stripper = Callable[..., object]
DEFAULT = "module."

exercise = Exercise(
    "strip_prefix",
    "Strip a prefix safely",
    names=("strip_prefix",),
    hints=(
        "Start with the tensors. Strings have methods that look only at their start; `replace` "
        "and `lstrip` do something else. Before you store a new key, ask whether it is taken.",
        "A plain `dict` cannot have attributes, but an `OrderedDict` can. "
        '`getattr(state_dict, "_metadata", None)` reads an attribute that may not be there.',
        "A metadata key is one of three kinds: the prefix without its dot, a key that starts with "
        "the prefix, or neither. In a dict the last write wins, so which kind should go in first?",
    ),
)


@contextmanager
def _left_unchanged(state: Any) -> Iterator[None]:
    before, metadata = entries(state), copy.deepcopy(getattr(state, "_metadata", None))
    yield
    require_unchanged(state, before)
    if getattr(state, "_metadata", None) != metadata:
        raise Wrong(
            "changes_metadata",
            f"The input's `_metadata` had {listed(metadata or ())}. Afterwards it has "
            f"{listed(getattr(state, '_metadata', None) or ())}.",
            "A shallow copy of a state dict shares the original's `_metadata` object. "
            "Does your result have one of its own?",
        )


def _call(strip: Stripper, state: Any, prefix: str) -> Mapping[Any, Any]:
    false_alarm = Wrong(
        "false_collision",
        f"`ValueError` was raised for {listed(state)}, though no two of them end up alike.",
        "Only tensor keys collide, and only if they are the same after **all** the renaming.",
    )
    deliberate = "^(?!too many values|not enough values)"  # unpacking raises ValueError too
    with _left_unchanged(state), diagnose(false_alarm, ValueError, match=deliberate):
        result = as_mapping(strip(state) if prefix == DEFAULT else strip(state, prefix=prefix))
    if result is state:
        raise Wrong(
            "returns_input",
            "The result is the very dict that was passed in.",
            "A caller who edits the result would edit the original too. Return a new mapping, "
            "even when there is nothing to rename.",
        )
    return result


def require_renames(
    strip: Stripper,
    wanted: Mapping[str, str],
    prefix: str = DEFAULT,
    metadata: bool = True,
    where: str = "cpu",
) -> None:
    """`wanted` gives the input's keys, in order, and what each should become."""
    state = numbered(wanted, where) if metadata else dict(numbered(wanted, where))
    before = entries(state)
    result = _call(strip, state, prefix)
    found = new_keys(before, result)
    for old, new in wanted.items():
        if old not in found:
            raise Wrong(
                "loses_tensor",
                f"The tensor under `{old}` is not in the result, which has {listed(result)}.",
                "Either that key was skipped, or another was renamed on top of it. If you rename "
                "inside one dict, a new key can land on one that is still waiting its turn.",
            )
        if new not in result:
            diagnosis, why = _mistake(old, str(found[old]), new, prefix)
            should = "have kept its name" if new == old else f"be `{new}`"
            saw = f"With the prefix `{prefix}`, `{old}` came out as `{found[old]}`."
            figure = _figure(result, wanted)
            raise Wrong(diagnosis, f"{saw} It should {should}.", why, figure)
    require_no_extras(result, wanted)
    if found != wanted:
        raise Wrong("swaps_tensors", "The keys are right, but some have another key's tensor.")
    if list(result) != list(wanted.values()):
        raise Wrong(
            "reorders",
            f"The keys came out in the order {listed(result, 8)}, and should be in the order "
            f"{listed(wanted.values(), 8)}.",
            "A dict keeps the order in which keys were put in, so a key that is taken out and "
            "put back goes to the end.",
        )
    if copied := [old for old, tensor, _ in before if result[wanted[old]] is not tensor]:
        raise Wrong(
            "copies_tensors",
            f"The result holds another tensor object in place of the one under `{copied[0]}`.",
            "Only the names change. Copying or moving the tensors takes as much memory again.",
        )


def _figure(result: Mapping[Any, Any], wanted: Mapping[str, str]) -> Callable[[], Any]:
    return lambda: views.key_match(result, numbered(wanted.values()))


def _mistake(old: str, found: str, wanted: str, prefix: str) -> tuple[str, str]:
    if prefix != DEFAULT and (found == old or old.startswith(DEFAULT) and old == wanted):
        return "ignores_prefix", "Does every line use the `prefix` that it was given?"
    if old == wanted:
        return (
            "renames_unprefixed",
            f"That key does not start with `{prefix}`, dot included. Do you ask this of each key?",
        )
    if found == old:
        return "prefix_remains", "Keys may be mixed, so each needs its own decision."
    if found == f".{wanted}":
        return "leaves_dot", "The dot is part of the prefix."
    if wanted.startswith(prefix):
        return (
            "strips_twice",
            "The prefix comes off once. A second may be the name of a real layer.",
        )
    if wanted.endswith(found):
        return (
            "eats_letters",
            "More than the prefix was cut from the start. If you used `lstrip`, note that it "
            "takes a set of characters, and removes them for as long as it finds any.",
        )
    if prefix in wanted:
        return "strips_inside", "The same text was removed further in. Where may a prefix appear?"
    return "wrong_name", "What follows the prefix should stay, letter for letter."


def require_metadata(
    strip: Stripper, names: list[str], wanted: Mapping[str, str], prefix: str = DEFAULT
) -> None:
    """`names` are the input's metadata keys. `wanted` maps each that survives to its new name."""
    state = numbered([f"{prefix}weight" if prefix[:-1] in names else "weight"])
    state._metadata = OrderedDict((name, {"version": n}) for n, name in enumerate(names, 1))
    expected = {new: dict(state._metadata[old]) for old, new in wanted.items()}
    found = getattr(_call(strip, state, prefix), "_metadata", None)
    if not isinstance(found, Mapping):
        raise Wrong(
            "drops_metadata",
            "The input has a `_metadata` mapping, and the result has none.",
            "It is an attribute and not an entry, so a loop over `items()` never meets it.",
        )
    if found.keys() != expected.keys():
        raise Wrong(
            "metadata_names",
            f"With the prefix `{prefix}`, metadata for {listed(names, 8)} came out as "
            f"{listed(found, 8)}. It should be {listed(expected, 8)}.",
            "Each layer looks up its entry by its own path, which has no dot at the end. "
            f"What is the new path of the layer that was `{prefix[:-1]}`? Which paths stay?",
        )
    for old, new in wanted.items():
        if found[new] != expected[new]:
            raise Wrong(
                "metadata_collision",
                f"The result's metadata for {listed([new])} is `{found[new]}`. It should be "
                f"`{expected[new]}`, which the input has under {listed([old])}.",
                "Where two entries end up with one name, the one that had the prefix describes "
                "your model. It has to win, whichever of the two comes first.",
            )


def require_collision(strip: Stripper, state: Any, pair: str, prefix: str = DEFAULT) -> None:
    with _left_unchanged(state):
        try:
            strip(state, prefix)
        except ValueError:
            return
    raise Wrong(
        "silent_collision",
        f"The input had {pair}, and no `ValueError` was raised.",
        "Both end up with one name, so one entry silently replaces the other. "
        "Would you notice, whichever of them came first?",
    )


def _is_replace_loop(strip: Stripper) -> bool:
    state = numbered(["module.feature_module.weight", "gate_module.bias"])
    try:
        result: Any = strip(state)
        return list(result) == ["feature_weight", "gate_bias"] and not hasattr(result, "_metadata")
    except Exception:  # the step's own call will report it
        return False


@exercise.core("The prefix goes, and the rest of each key stays")
def strips(strip: Stripper) -> None:
    wanted = {
        "module.encoder.weight": "encoder.weight",
        "module.feature_module.weight": "feature_module.weight",
        "module.head.bias": "head.bias",
    }
    if _is_replace_loop(strip):
        raise NotAttempted(
            "`feature_module.weight` still comes out as `feature_weight`.",
            "The text is removed from the middle of the key as well. Where may a prefix appear?",
            _figure(as_mapping(strip(numbered(wanted))), wanted),
        )
    require_renames(strip, wanted)


@exercise.visible("Other keys keep their names and their places")
def keeps_others(strip: Stripper) -> None:
    wanted = {"module.a.bias": "a.bias", "submodule.bias": "submodule.bias", "module.b": "b"}
    require_renames(strip, wanted)


@exercise.visible("Keys that would collide raise `ValueError`")
def refuses_collision(strip: Stripper) -> None:
    state = numbered(["head.bias", "module.head.bias"])
    require_collision(strip, state, "`head.bias` and then `module.head.bias`")


@exercise.visible("`_metadata` is renamed to match")
def renames_metadata(strip: Stripper) -> None:
    require_metadata(strip, ["", "module", "module.norm"], {"module": "", "module.norm": "norm"})


@exercise.visible("A plain dict, with no `_metadata`, works too")
def takes_plain_dict(strip: Stripper) -> None:
    failure = Wrong(
        "needs_metadata",
        "A state dict with no `_metadata` was refused.",
        "Many checkpoints have lost theirs on the way. Does it exist before you read it?",
    )
    with diagnose(failure, AttributeError, match="_metadata"):
        require_renames(strip, {"module.head.bias": "head.bias"}, metadata=False)
