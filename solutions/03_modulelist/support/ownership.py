"""What being registered must mean in practice: a layer is listed, trained, saved and moved.

Checks look at a model on the CPU before they move it. On a GPU an unregistered layer would crash
the forward pass, and the verdict would depend on the machine.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from support.tracing import LinearCall, Trace, trace
from torchclinic import device, views
from torchclinic.checks import NotAttempted, Wrong, diagnose, is_close, require_type

Factory = Callable[..., object]
Inputs = tuple[object, ...]


def build(factory: Factory, *arguments: object) -> nn.Module:
    nested = Wrong(
        "plain_inside_container",
        "One of torch's containers was handed a plain Python container.",
        "Each item in a container of modules must itself be a module, and a list is not one.",
    )
    with diagnose(nested, TypeError, match="(list|tuple|dict|generator) is not a Module subclass"):
        model = factory(*arguments)
    return require_type(model, nn.Module, "Your model", "an `nn.Module`").cpu()


def registered(model: nn.Module) -> set[int]:
    """The ids of the model's parameters by torch's own walk, which no override can talk round."""
    return {id(parameter) for _, parameter in nn.Module.named_parameters(model)}


def tree(model: nn.Module) -> Callable[[], Any]:
    return lambda: views.module_tree(model)


def require_registered(
    model: nn.Module, calls: Sequence[Inputs], starter_owns: int | None = None
) -> list[Trace]:
    """Every linear layer in these calls is the model's own. The starter has `starter_owns`."""
    # Read first, as an optimizer would: a layer registered during the forward pass is too late.
    owned = registered(model)
    traces = [trace(model, *inputs) for inputs in calls]
    layers = {id(layer.weight): layer for found in traces for layer in found.linears}
    strays = [layer for layer in layers.values() if not set(map(id, layer.tensors)) <= owned]
    if not strays:
        return traces

    saw = f"Your model ran {len(layers)} linear layers, and has not registered {len(strays)}."
    again = [layer for inputs in calls for layer in trace(model, *inputs).linears]
    if {id(layer.weight) for layer in again} != set(layers):
        why = "They are made afresh in every forward pass, so nothing that they learn could last."
        raise Wrong("made_in_forward", saw, f"{why} When should a layer be made?")
    if all(id(layer.weight) in registered(model) for layer in strays):
        why = "They appear only once the model has run, and by then the optimizer has its list."
        raise Wrong("registered_late", saw, f"{why} When should a layer be registered?")
    if type(model).parameters is not nn.Module.parameters:
        why = "Your own `parameters()` may satisfy the optimizer, but `state_dict()`, `.to()` and "
        raise Wrong("overrides_parameters", saw, f"{why}`eval()` never call it.", tree(model))
    if owned - {id(tensor) for layer in layers.values() for tensor in layer.tensors}:
        why = "It has registered other layers, which it never runs. Which does `forward` use?"
        raise Wrong("registers_other_layers", saw, why, tree(model))
    if len(layers) - len(strays) == starter_owns:
        why = "Follow the path from the model to one of them. What is the first thing on it that "
        raise NotAttempted(saw, f"{why}is not a module?", tree(model))
    why = "The figure marks them. Compare the path to one of those with the path to the others."
    raise Wrong("some_unregistered", saw, why, tree(model))


def require_sizes(found: Trace, sizes: Sequence[tuple[int, int]], call: str) -> None:
    """The pass ran linear layers of these (in, out) sizes, in this order, each with a bias."""
    ran = [layer.sizes for layer in found.linears]
    if ran != list(sizes):
        raise Wrong(
            "other_layers",
            f"`{call}` ran these linear layers: {_arrows(ran)}. It should run {_arrows(sizes)}.",
            "Do the number of layers and their sizes still come from the arguments?",
        )
    if any(layer.bias is None for layer in found.linears):
        raise Wrong("no_bias", f"In `{call}`, a linear layer has lost its bias.")


def require_separate(model: nn.Module, layers: Sequence[LinearCall]) -> None:
    distinct = len({layer.weight.data_ptr() for layer in layers})
    if distinct < len(layers):
        raise Wrong(
            "shared_layers",
            f"Where there should be {len(layers)} linear layers, there are only {distinct}.",
            "One layer is used in several places. How many times does `nn.Linear(...)` run?",
            tree(model),
        )


def require_output(output: Tensor, expected: Tensor, network: str) -> None:
    if not is_close(output, expected):
        raise Wrong(
            "other_function",
            f"Your model's output does not match the stated network: {network}.",
            "The repair should change what the model owns, and leave its arithmetic alone. "
            "Compare it with the statement, step by step.",
        )


def require_trains(model: nn.Module, inputs: Inputs) -> None:
    """A step of an optimizer on `model.parameters()` moves each linear layer that runs."""
    found = trace(model.to(device()), *on_device(inputs))
    before = [layer.weight.detach().clone() for layer in found.linears]
    shown = views.weights(model)
    with diagnose(Wrong("step_fails", "A training step on your model raised an error.")):
        optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
        target = torch.randn(found.output.shape).to(device())
        nn.functional.mse_loss(found.output, target).backward()
        optimizer.step()
    after = [layer.weight for layer in trace(model, *on_device(inputs)).linears]
    if still := sum(map(torch.equal, before, after)):
        raise Wrong(
            "does_not_move",
            f"After a training step, {still} of the {len(before)} linear layers had not moved.",
            "An optimizer needs a gradient as well as a parameter. Is something frozen or "
            "detached?",
            lambda: views.module_tree(model, shown),
        )


def require_saved(model: nn.Module, fresh: nn.Module, inputs: Inputs) -> None:
    """Loading the model's state dict makes `fresh` give the same output."""
    inputs = on_device(inputs)
    expected = trace(model.to(device()).eval(), *inputs).output
    with diagnose(Wrong("load_fails", "A new model would not load your model's `state_dict()`.")):
        fresh.to(device()).load_state_dict(model.state_dict())
    if not is_close(trace(fresh.eval(), *inputs).output, expected):
        raise Wrong(
            "not_saved",
            "A new model loaded your model's `state_dict()`, and then gave different outputs.",
            "Something that `forward` uses is not in the checkpoint.",
            tree(model),
        )


def require_converts(model: nn.Module, inputs: Inputs) -> None:
    """`.to(dtype)` reaches everything. A narrow dtype shows it: any float32 would widen it."""
    left_behind = Wrong(
        "left_behind",
        "After `model.to(torch.bfloat16)`, part of your model still worked in float32.",
        "`.to()` converts and moves only what is registered.",
        tree(model),
    )
    narrow = [item.bfloat16() if isinstance(item, Tensor) else item for item in inputs]
    output = trace(model.to(torch.bfloat16), *narrow, failure=left_behind).output
    if output.dtype != torch.bfloat16:
        raise left_behind


def on_device(inputs: Inputs) -> Inputs:
    return tuple(item.to(device()) if isinstance(item, Tensor) else item for item in inputs)


def _arrows(sizes: Sequence[tuple[int, ...]]) -> str:
    return ", ".join("→".join(map(str, pair)) for pair in sizes) or "none"
