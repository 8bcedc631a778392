"""What a model and its optimizer are like at one moment, for comparing with another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from torchclinic.checks import Wrong, is_close, require_type

# What a scheduler or a list of named parameters leaves in a group. A step reads none of it.
NOT_SETTINGS = {"params", "param_names", "initial_lr"}


@dataclass(frozen=True)
class Record:
    """Everything is a copy on the CPU, filed under the parameter's or the buffer's name."""

    weights: dict[str, torch.Tensor]
    buffers: dict[str, torch.Tensor]
    places: dict[str, str]
    state: dict[str, dict[str, Any]]
    settings: dict[str, dict[str, Any]]
    groups: dict[str, list[int]]  # the groups that list the parameter, once for each mention


def record(model: nn.Module, optimizer: Optimizer) -> Record:
    named = dict(model.named_parameters())
    groups: dict[str, list[int]] = {name: [] for name in named}
    settings = {}
    for number, group in enumerate(optimizer.param_groups):
        for listed in group["params"]:
            for name in (name for name, p in named.items() if p is listed):
                groups[name].append(number)
                settings[name] = _copied({k: v for k, v in group.items() if k not in NOT_SETTINGS})
    return Record(
        weights=_copied(named),
        buffers=_copied(dict(model.named_buffers())),
        places={name: f"{p.dtype} on {p.device}" for name, p in named.items()},
        state={name: _copied(optimizer.state.get(p, {})) for name, p in named.items()},
        settings=settings,
        groups=groups,
    )


def differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The names that only one of the two has, or under which they hold different values."""
    return [name for name in {**one, **other} if not _same(one.get(name), other.get(name))]


def first_change(before: Record, after: Record) -> str:
    """Words for the first thing that differs, or nothing if all is the same."""
    for part, words in (
        ("weights", "the values of"),
        ("buffers", "the values of"),
        ("places", "the device or dtype of"),
        ("groups", "which groups list"),
        ("state", "the optimizer's state for"),
        ("settings", "the optimizer's settings for"),
    ):
        if names := differing(getattr(before, part), getattr(after, part)):
            return f"{words} {listing(names)}"
    return ""


def setting_change(before: Record, after: Record) -> str:
    """A sentence on the first setting that differs, or nothing if none does."""
    for name in differing(before.settings, after.settings):
        was, now = before.settings.get(name), after.settings.get(name)
        if was is None:
            return f"The optimizer now holds `{name}`, which had been left out of it."
        if now is None:
            return f"The optimizer no longer holds `{name}`."
        key = differing(was, now)[0]
        found, wanted = (
            f"{value:.6g}" if isinstance(value, float) else value
            for value in (now.get(key), was.get(key))
        )
        return f"`{name}` has `{key}={found}`, and should have `{key}={wanted}`."
    return ""


def listing(names: Iterable[str]) -> str:
    """A few names, as a sentence would give them."""
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > 3:
        quoted[2:] = [f"{len(quoted) - 2} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def require_pair(value: object, call: str) -> tuple[nn.Module, Optimizer]:
    """The `(model, optimizer)` that `call` should have returned."""
    wanted = "a pair `(model, optimizer)`"
    pair = require_type(
        tuple(value) if isinstance(value, list) else value, tuple, f"The result of {call}", wanted
    )
    if len(pair) != 2:
        raise Wrong("wrong_type", f"{call} returned {len(pair)} things, and not {wanted}.")
    return (
        require_type(pair[0], nn.Module, "The first of the pair", "the model"),
        require_type(pair[1], Optimizer, "The second of the pair", "the optimizer"),
    )


def _copied(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value.detach().cpu().clone() if isinstance(value, torch.Tensor) else value
        for key, value in values.items()
    }


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return not differing(one, other)
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(_same, one, other))
    if one is None or other is None:
        return one is other
    if isinstance(one, torch.Tensor | float):
        # Second moments are tiny, so the usual absolute tolerance would hide them.
        return is_close(other, one, atol=1e-7)
    return not isinstance(other, torch.Tensor) and bool(one == other)
