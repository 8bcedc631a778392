"""Models and checkpoints for the checks."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from torchclinic import device
from torchclinic.checks import is_close


class Net(nn.Module):
    """A model with a layer at each dotted path, all of them filled with random values.

    A layer whose name ends in `norm` is a BatchNorm, and has buffers. The others all have the same
    shape, so that only its values can show a tensor to be in the right place.
    """

    def __init__(self, *paths: str) -> None:
        super().__init__()
        self.offered: Any = None  # what load_state_dict was last given, for the feedback
        for path in paths:
            *groups, name = path.split(".")
            owner: nn.Module = self
            for group in groups:
                if not hasattr(owner, group):
                    owner.add_module(group, nn.Module())
                owner = owner.get_submodule(group)
            owner.add_module(name, nn.BatchNorm1d(3) if name.endswith("norm") else nn.Linear(3, 3))
        for tensor in super().state_dict().values():
            tensor.copy_(1 + 9 * torch.rand(tensor.shape))
        self.to(device())

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        self.offered = state_dict
        return super().load_state_dict(state_dict, *args, **kwargs)


def saved_from(model: nn.Module, wrapped: bool = False) -> dict[str, Tensor]:
    """The model's state dict, taken through a wrapper or not."""
    return (nn.ModuleDict({"module": model}) if wrapped else model).state_dict()


def numbered(keys: Iterable[str], where: str = "cpu") -> Any:
    """A state dict with these keys and their `_metadata`. No two of its tensors are equal."""
    state: Any = OrderedDict(
        (key, torch.full(_shape(key), float(number), device=where))
        for number, key in enumerate(keys, 1)
    )
    paths = [key.split(".") for key in state]
    owners = [".".join(path[:depth]) for path in paths for depth in range(len(path))]
    state._metadata = OrderedDict((owner, {"version": 1}) for owner in owners)
    return state


def _shape(key: str) -> tuple[int, ...]:
    return (3, 3) if key.endswith("weight") else (3,)


def values_of(model: nn.Module) -> dict[str, list[Any]]:
    """The model's parameters and buffers as plain numbers."""
    return {key: t.tolist() for key, t in nn.Module.state_dict(model).items()}


def differing(found: nn.Module | Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """The keys of `wanted` for which a model or a state dict lacks the wanted values."""
    state = nn.Module.state_dict(found) if isinstance(found, nn.Module) else found
    return [key for key in wanted if key not in state or not is_close(state[key], wanted[key])]


def listed(keys: Iterable[object], limit: int = 3) -> str:
    """The first few keys, for a sentence."""
    names = ['`""`' if key == "" else f"`{key}`" for key in keys]
    if len(names) > limit:
        names[limit:] = [f"{len(names) - limit} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "nothing"
