"""What the two exercises that rename keys share: following each tensor to its new key."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from support.fixtures import listed
from torchclinic.checks import Wrong, is_close, require_type

Entries = list[tuple[str, Tensor, Any]]


def entries(state: Mapping[str, Tensor]) -> Entries:
    """A record of the keys, their order, the tensor objects and their values."""
    return [(key, tensor, tensor.tolist()) for key, tensor in state.items()]


def require_unchanged(state: Mapping[str, Any], before: Entries) -> None:
    keys = [key for key, _, _ in before]
    if lost := [key for key in keys if key not in state]:
        saw = f"After the call, the state dict that was passed in no longer has {listed(lost)}."
    elif gained := [key for key in state if key not in keys]:
        saw = f"After the call, the state dict that was passed in also has {listed(gained)}."
    elif list(state) != keys:
        saw = "After the call, the state dict that was passed in has its keys in another order."
    elif touched := [k for k, t, v in before if state[k] is not t or not is_close(t, v)]:
        saw = f"In the state dict passed in, the tensor under {listed(touched)} has been changed."
    else:
        return
    raise Wrong(
        "changes_input",
        saw,
        "The caller still holds that dict, and may need it as it was. Which of your lines write "
        "to it, or hand it to something that does?",
    )


def as_mapping(result: object) -> Mapping[Any, Any]:
    kind: Any = Mapping
    return require_type(result, kind, "The result", "a mapping from keys to tensors")


def new_keys(before: Entries, result: Mapping[Any, Any]) -> dict[str, Any]:
    """For each old key, the key under which `result` has its values. Lost ones are left out."""
    return {
        old: new
        for old, _, values in before
        for new, found in result.items()
        if isinstance(found, Tensor) and is_close(found, values)
    }


def require_no_extras(result: Mapping[Any, Any], wanted: Mapping[str, str]) -> None:
    extras = [key for key in result if key not in wanted.values()]
    if "_metadata" in extras:
        raise Wrong(
            "metadata_as_key",
            'The result has a key `"_metadata"`.',
            "A strict load would refuse it as an unexpected key. How does a state dict carry its "
            "metadata, if not among its keys?",
        )
    if extras:
        raise Wrong(
            "extra_keys",
            f"The result also has {listed(extras)}.",
            "Each key that goes in should give exactly one key that comes out.",
        )
