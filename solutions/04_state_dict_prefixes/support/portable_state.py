"""Exercise 4: save the plain model's state, whatever is wrapped round it."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from support.fixtures import Net, differing, listed, values_of
from support.renaming import as_mapping
from torchclinic import gpus, views
from torchclinic.checks import Exercise, Wrong, diagnose
from torchclinic.devices import process_group

Saver = Callable[[nn.Module], object]
LAYERS = ("encoder", "norm", "feature_module", "head")

exercise = Exercise(
    "portable_state",
    "Save a checkpoint that needs no repair",
    names=("portable_state",),
    hints=(
        "No key needs renaming. Which object would you have to ask for its `state_dict()`, and "
        "how do you get there from the outermost wrapper, however many there are?",
        "Having an attribute called `module` does not make something a wrapper. Its type does. "
        "`_orig_mod` is different: no model of yours uses that name.",
        "`model.cpu()` moves the model itself, but `tensor.cpu()` leaves the tensor where it is. "
        "A new dict has no `_metadata`; the one that `state_dict()` gave you is yours to edit.",
    ),
)


def compiled(model: nn.Module) -> Any:
    """The eager backend gives the same wrapper, and needs no compiler."""
    return torch.compile(model, backend="eager")


def require_state(save: Saver, plain: nn.Module, wrapped: nn.Module) -> Mapping[Any, Any]:
    """Return the answer's result for `wrapped`, if it has the keys and values of `plain`."""
    wanted, outer = values_of(plain), values_of(wrapped)
    given = _describe(wrapped, plain)
    no_wrapper = Wrong(
        "assumes_wrapper",
        f"Given {given}, your code looked for a wrapper's attribute that is not there.",
        "The same training script runs wrapped on the cluster and plain on a laptop.",
    )
    with diagnose(no_wrapper, AttributeError, match="attribute '(module|_orig_mod)'"):
        result = as_mapping(save(wrapped))
    if result.keys() != wanted.keys():
        diagnosis, why = _mistake(list(result), list(wanted))
        faults = [
            f"{verb} {listed(keys, 2)}"
            for verb, keys in [
                ("lacks", [key for key in wanted if key not in result]),
                ("has", [key for key in result if key not in wanted]),
            ]
            if keys
        ]
        saw = f"Given {given}, the result {', and '.join(faults)}."
        raise Wrong(diagnosis, saw, why, lambda: views.key_match(result, plain))
    not_tensors = [key for key in wanted if not isinstance(result[key], Tensor)]
    if wrong := not_tensors or differing(result, wanted):
        raise Wrong("wrong_values", f"The result lacks the model's tensor for {listed(wrong)}.")
    if differing(wrapped, outer):
        raise Wrong(
            "changes_model",
            f"Given {given}, your code changed its keys or its values.",
            "Training goes on after a save, with the same wrappers round the same model.",
        )
    return result


def _describe(wrapped: nn.Module, plain: nn.Module) -> str:
    if wrapped is plain:
        return "a plain model"
    names = [type(module).__name__ for module in wrapped.modules()]
    depth = len(names) - len(list(plain.modules()))
    opened = "".join(f"{name}(" for name in names[:depth])
    return f"`{opened}model{')' * depth}`".replace("OptimizedModule", "torch.compile")


def _mistake(found: list[Any], wanted: list[str]) -> tuple[str, str]:
    if len(found) == len(wanted) and all(map(str.endswith, map(str, found), wanted)):
        return (
            "wrapper_remains",
            "A wrapper's name is still in the keys. There are three kinds of wrapper, and one "
            "may hold another.",
        )
    if any(key.startswith("module.") for key in wanted):
        return (
            "peels_real_child",
            "This model has a child of its own called `module`, and it was taken for a "
            "wrapper's. What, apart from that name, tells you that something is a wrapper?",
        )
    if set(found) < set(wanted):
        return "leaves_out", "A state dict holds every parameter, and the buffers as well."
    return "mangled_keys", "The plain model knows its own keys. Could you ask it for them?"


def require_metadata(save: Saver, plain: nn.Module, wrapped: nn.Module) -> None:
    found = getattr(require_state(save, plain, wrapped), "_metadata", None)
    if not isinstance(found, Mapping):
        raise Wrong(
            "drops_metadata",
            "The result has no `_metadata`.",
            "`state_dict()` returned one. Did you build a new dict from its items?",
        )
    wanted = {name: {"version": module._version} for name, module in plain.named_modules()}
    if dict(found) != wanted:
        raise Wrong(
            "stale_metadata",
            f"The result's `_metadata` is not the plain model's. It has {listed(found, 6)}.",
            "Each layer looks up its entry by its path in the plain model.",
        )


def require_on_cpu(save: Saver, plain: nn.Module, wrapped: nn.Module) -> None:
    """Call this with the model on a GPU."""
    home = next(plain.parameters()).device
    result = require_state(save, plain, wrapped)
    if moved := [key for key, tensor in plain.state_dict().items() if tensor.device != home]:
        raise Wrong(
            "moves_model",
            f"The model was on `{home}`, and after the call its {listed(moved)} are not.",
            "A module's `.cpu()` works in place, unlike a tensor's. The next training step "
            "would find its weights gone from the GPU.",
        )
    if stayed := [key for key, tensor in result.items() if tensor.device.type != "cpu"]:
        raise Wrong(
            "stays_on_gpu",
            f"In the result, `{stayed[0]}` is on `{result[stayed[0]].device}`.",
            "`torch.save` records each tensor's device, and `torch.load` will ask for it again.",
        )


@exercise.core("A wrapped model gives the plain model's keys and values")
def data_parallel(save: Saver) -> None:
    model = Net(*LAYERS)
    require_state(save, model, nn.DataParallel(model))


@exercise.visible("A plain model works too, and so do the other wrappers")
def other_wrappers(save: Saver) -> None:
    with gpus(0), process_group():
        model = Net(*LAYERS)
        distributed = nn.parallel.DistributedDataParallel(model)
        for wrapped in (model, distributed, compiled(model), compiled(distributed)):
            require_state(save, model, wrapped)


@exercise.visible("The tensors are on the CPU, and the model stays on its GPU")
def on_cpu(save: Saver) -> None:
    with gpus(1, quiet=True):
        model = Net(*LAYERS).to("cuda:0")
        require_on_cpu(save, model, nn.DataParallel(model))


@exercise.visible("`_metadata` is the plain model's")
def metadata(save: Saver) -> None:
    model = Net(*LAYERS)
    require_metadata(save, model, nn.DataParallel(model))
