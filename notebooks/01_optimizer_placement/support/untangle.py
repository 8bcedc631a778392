"""Exercise 1: a model that holds neither its optimizer nor its device."""

import re
from collections.abc import Callable, Iterator
from types import MethodType

import torch
from torch import nn
from torch.optim import Optimizer

from support.figures import links
from support.records import listing, record, require_pair
from support.verdicts import on_each_machine
from torchclinic import device, gpus
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, is_close, require_type

Build = Callable[[int, int, float, str | torch.device], object]

exercise = Exercise(
    "untangle",
    "Untangle the agent",
    names=("build",),
    hints=(
        "Go through `Agent` line by line. Which lines say what the network computes, and which "
        "say how or where it is trained?",
        "`build` is given the learning rate and the device. It can do the jobs that you take "
        "away from the constructor.",
        "The caller now puts the input on the model's device. What is left for `forward` to do?",
    ),
)


def built(
    build: Build, n_inputs: int, n_actions: int, lr: float, where: str | torch.device
) -> tuple[nn.Module, Optimizer]:
    """Call `build`, and see that the model is where it was asked to be."""
    given = f'"{where}"' if isinstance(where, str) else f'torch.device("{where}")'
    call = f"`build({n_inputs}, {n_actions}, {lr}, {given})`"
    model, optimizer = require_pair(build(n_inputs, n_actions, lr, where), call)
    for name, parameter in model.named_parameters():
        if parameter.device != torch.device(where):
            raise Wrong(
                "device_ignored",
                f"After {call}, `{name}` is on `{parameter.device}`.",
                "The model should not remember a device, but somebody still has to put it on "
                "the one that the caller asked for.",
            )
    return model, optimizer


def require_same_network(model: nn.Module, n_inputs: int, n_actions: int) -> None:
    """Load weights as an old checkpoint would, and work the output out by hand."""
    saved = {
        "body.0.weight": torch.randn(32, n_inputs),
        "body.0.bias": torch.randn(32),
        "head.weight": torch.randn(n_actions, 32),
        "head.bias": torch.randn(n_actions),
    }
    misfit = Wrong(
        "network_changed",
        f"A checkpoint of the old agent, with {n_inputs} inputs and {n_actions} actions, does not "
        "load into yours.",
        "The layers must keep their names, and take their sizes from the arguments.",
    )
    with diagnose(misfit, RuntimeError):
        model.load_state_dict(saved)
    x = torch.randn(7, n_inputs)
    hidden = torch.tanh(x @ saved["body.0.weight"].T + saved["body.0.bias"])
    expected = hidden @ saved["head.weight"].T + saved["head.bias"]
    if not is_close(output_on(model, x, next(model.parameters()).device), expected, atol=1e-3):
        raise Wrong(
            "network_changed",
            "With the old agent's weights, yours gives different outputs.",
            "It should still apply the body, with its `Tanh`, and then the head.",
        )


def require_adam(model: nn.Module, optimizer: Optimizer, lr: float) -> None:
    if not isinstance(optimizer, torch.optim.Adam) or isinstance(optimizer, torch.optim.AdamW):
        raise Wrong("not_adam", f"The optimizer is `{type(optimizer).__name__}`, and not `Adam`.")
    found = record(model, optimizer)
    if missed := [
        name for name, p in model.named_parameters() if not (found.groups[name] and p.requires_grad)
    ]:
        raise Wrong(
            "not_trained",
            f"The optimizer would never update {listing(missed)}.",
            "It updates the parameter objects that it was given. Did they come from the very "
            "model that you return, and from all of it?",
            links(model, optimizer),
        )
    for name, settings in found.settings.items():
        if not is_close(settings["lr"], lr, atol=0):
            raise Wrong(
                "rate_ignored",
                f"`build` was given `lr={lr}`, and `{name}` trains at {settings['lr']}.",
                "Does the argument reach the optimizer?",
            )


def output_on(model: nn.Module, x: torch.Tensor, where: str | torch.device) -> torch.Tensor:
    """Move the model and its input to `where`, and run it there."""
    stuck = Wrong(
        "forward_moves_input",
        f"The model and its input were both on `{where}`, and `forward` still met two devices.",
        "Something in `forward` names a device of its own. `.to()` cannot change that.",
    )
    with diagnose(stuck, RuntimeError, match="device"):
        output = model.to(where)(x.to(where))
    output = require_type(output, torch.Tensor, "The model's output", "a tensor")
    if output.device != torch.device(where):
        raise Wrong(
            "output_elsewhere",
            f"The model was moved to `{where}`, and its output is on `{output.device}`.",
            "`forward` should compute wherever the model has been put.",
        )
    return output


def require_nothing_stored(model: nn.Module) -> None:
    held = list(_attributes(model, "model", set()))
    optimizers = [path for path, value in held if isinstance(value, Optimizer)]
    devices = [(path, value) for path, value in held if _names_a_device(value)]
    if optimizers and devices:
        raise NotAttempted(
            f"The model still holds `{optimizers[0]}` and `{devices[0][0]}`.",
            "`state_dict()` leaves both out, and `.to()` updates neither.",
        )
    if optimizers:
        raise Wrong(
            "holds_optimizer",
            f"The model still holds an optimizer, as `{optimizers[0]}`.",
            "There it looks like part of the model, though `state_dict()` leaves it out. The "
            "caller gets it from `build`, so what does the model need it for?",
        )
    if devices:
        path, value = devices[0]
        raise Wrong(
            "stores_device",
            f"The model still stores a device: `{path}` is `{value}`.",
            "That was true when it was written. After the next `.to()` the parameters will be "
            "somewhere else, and it will say the same. Does the model need to know at all?",
        )


@exercise.core("The model holds no optimizer and stores no device")
def holds_neither(build: Build) -> None:
    require_nothing_stored(built(build, 4, 3, 0.03, device())[0])


@exercise.core("The model is on the device asked for, and an Adam trains all of it")
def is_trained(build: Build) -> None:
    def check(where: torch.device) -> None:
        model, optimizer = built(build, 4, 3, 0.03, str(where))
        require_adam(model, optimizer, lr=0.03)
        output_on(model, torch.randn(5, 4), where)

    on_each_machine(check)


@exercise.visible("The network is the same as before")
def same_network(build: Build) -> None:
    require_same_network(built(build, 4, 3, 0.03, device())[0], 4, 3)


@exercise.visible("A model built on a GPU still runs after a move to the CPU")
def survives_a_move(build: Build) -> None:
    with gpus(1, quiet=True):
        output_on(built(build, 4, 3, 0.03, "cuda:0")[0], torch.randn(5, 4), "cpu")


def _names_a_device(value: object) -> bool:
    if isinstance(value, str):
        return re.fullmatch(r"(cpu|cuda)(:\d+)?", value) is not None
    return isinstance(value, torch.device)


def _attributes(value: object, path: str, seen: set[int]) -> Iterator[tuple[str, object]]:
    """Whatever can be reached from `value`, with the expression that reaches it."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield path, value
    inside: dict[str, object] = {}
    if isinstance(value, nn.Module):
        members = {**vars(type(value)), **dict(value.named_children()), **vars(value)}
        inside = {f".{name}": member for name, member in members.items() if name != "_modules"}
    elif isinstance(value, dict):
        inside = {f"[{key!r}]": member for key, member in value.items()}
    elif isinstance(value, list | tuple | set):
        inside = {f"[{index}]": member for index, member in enumerate(value)}
    elif isinstance(value, MethodType):
        inside = {".__self__": value.__self__}
    elif type(value).__module__ in ("__main__", "types", "argparse"):  # a holder of settings
        inside = {f".{name}": member for name, member in getattr(value, "__dict__", {}).items()}
    for step, member in inside.items():
        yield from _attributes(member, path + step, seen)
