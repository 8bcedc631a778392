"""Exercise 4: a new head in the old one's place, in the model and in the optimizer."""

from collections.abc import Callable

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from support.figures import links
from support.fixtures import make_model, train
from support.records import Record, differing, listing, record, setting_change
from support.verdicts import compares_objects, on_each_machine
from torchclinic import device
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, require_type

SwapHead = Callable[[nn.Module, Optimizer, int], object]
HEAD = ("head.weight", "head.bias")

exercise = Exercise(
    "swap_head",
    "Swap the head",
    names=("swap_head",),
    hints=(
        "The optimizer refers to the old head in two places. Look again at `param_groups` and "
        "`state`: one holds ordinary lists, and the other is a dictionary. You may edit both.",
        "Keep hold of the old head before you replace it. You need its weight and its bias to "
        "find their places, and to know the device and dtype.",
        "Search the groups with `is`. On a list of tensors, `in`, `index` and `remove` fall back "
        "on `==`, which compares values element by element.",
    ),
)


def require_swap(
    swap_head: SwapHead,
    model: nn.Module,
    optimizer: Optimizer,
    n_actions: int,
    scheduler: LRScheduler | None = None,
) -> None:
    """Train a little, swap the head, look at what is left, and train on."""
    train(model, optimizer, 3, scheduler)
    before, n_groups = record(model, optimizer), len(optimizer.param_groups)
    old = dict(model.get_submodule("head").named_parameters(prefix="head"))
    old_weight = old["head.weight"].detach().clone()
    order = _order(model, optimizer)
    stateless = Wrong(
        "assumes_state",
        f"Your code raised `KeyError` for a parameter. This {type(optimizer).__name__} has no "
        "state for the old head.",
        "SGD without momentum remembers nothing, and nor does Adam before its first step.",
    )
    with compares_objects(), diagnose(stateless, () if optimizer.state else KeyError, "Parameter"):
        returned = swap_head(model, optimizer, n_actions)

    head = _require_new_head(model, old_weight, n_actions)
    with diagnose(Wrong("optimizer_damaged", "The optimizer's groups or state cannot be read.")):
        after = record(model, optimizer)
    listed = {id(p) for group in optimizer.param_groups for p in group["params"]}
    replaced = {name: p for name, p in old.items() if p is not model.get_parameter(name)}
    stale = [name for name, p in replaced.items() if id(p) in listed]

    if missing := [name for name in HEAD if not after.groups[name]]:
        saw = f"The optimizer that you were given does not hold the new {listing(missing)}."
        if isinstance(returned, Optimizer) and returned is not optimizer:
            why = "You return another one, but the training loop and its scheduler keep this one."
            raise Wrong("new_optimizer", saw, why, links(model, optimizer))
        why = "Assigning to `model.head` tells it nothing, and nor does making another optimizer."
        if len(stale) == len(HEAD) == len(missing):
            raise NotAttempted(saw, why, links(model, optimizer))
        why = "Each of the head's two parameters needs a place, whichever group that is in."
        raise Wrong("head_not_held", saw, why, links(model, optimizer))
    if stale:
        raise Wrong(
            "old_head_listed",
            f"The optimizer's groups still list the old {listing(stale)}.",
            "No model uses the old head, but it stays in memory, and the optimizer's checkpoints "
            "no longer fit an optimizer built for the new model.",
            links(model, optimizer),
        )
    if leftover := [name for name, p in replaced.items() if p in optimizer.state]:
        raise Wrong(
            "old_state_left",
            f"`optimizer.state` still has the old {listing(leftover)} among its keys.",
            "Training goes on, but `optimizer.state_dict()` raises `KeyError` at the next "
            "checkpoint: it meets state that belongs to no group.",
        )
    _require_like(head, old_weight)
    _require_same_places(before, after, n_groups, model, optimizer)
    _require_same_order(order, _order(model, optimizer))
    _require_right_memory(before, after)

    with diagnose(Wrong("cannot_continue", "After the swap, the run cannot step and be saved.")):
        train(model, optimizer, 2, scheduler)
        optimizer.state_dict()
    trained = record(model, optimizer).weights
    if still := [name for name in HEAD if torch.equal(trained[name], after.weights[name])]:
        raise Wrong(
            "head_frozen",
            f"Two more steps did not move {listing(still)}.",
            "The optimizer skips a parameter that gets no gradient.",
        )


def _require_new_head(model: nn.Module, old: torch.Tensor, n_actions: int) -> nn.Linear:
    head = require_type(getattr(model, "head", None), nn.Linear, "`model.head`", "an `nn.Linear`")
    wanted, found = (n_actions, old.shape[1]), tuple(head.weight.shape)
    if found != wanted or head.bias is None:
        raise Wrong(
            "head_shape",
            f"The head should map {wanted[1]} features to {n_actions} actions, with a bias. "
            f"`model.head` is `{head}`.",
            "The number of features comes from the old head, and the actions from the argument.",
        )
    return head


def _require_like(head: nn.Linear, old: torch.Tensor) -> None:
    for parameter in head.parameters():
        if (parameter.device, parameter.dtype) != (old.device, old.dtype):
            raise Wrong(
                "head_elsewhere",
                f"The old head was `{old.dtype}` on `{old.device}`. The new one is "
                f"`{parameter.dtype}` on `{parameter.device}`.",
                "A new layer starts as float32 on the CPU, whichever model you attach it to.",
            )
    if torch.equal(head.weight, old):
        raise Wrong(
            "head_kept",
            "The head has the same weights as before.",
            "It should start afresh, even when the number of actions stays the same.",
        )


def _require_same_places(
    before: Record, after: Record, n_groups: int, model: nn.Module, optimizer: Optimizer
) -> None:
    if len(optimizer.param_groups) != n_groups:
        raise Wrong(
            "groups_changed",
            f"The number of groups went from {n_groups} to {len(optimizer.param_groups)}.",
            "Many schedulers keep a list with an entry for each group, and fail when the number "
            "changes. The new parameters should take the places of the old.",
            links(model, optimizer),
        )
    for name in differing(before.groups, after.groups):
        raise Wrong(
            "wrong_group",
            f"`{name}` was in {_places(before.groups.get(name))}, and is now in "
            f"{_places(after.groups.get(name))}.",
            "The group decides a parameter's learning rate and weight decay. The head may be in "
            "any group, its weight and bias in different ones, and some layers in none.",
            links(model, optimizer),
        )
    if change := setting_change(before, after):
        raise Wrong("settings_lost", change, "The groups should keep the settings that they had.")


def _order(model: nn.Module, optimizer: Optimizer) -> list[str]:
    names = {id(p): name for name, p in model.named_parameters()}
    listed = [p for group in optimizer.param_groups for p in group["params"]]
    return [names.get(id(p), "no parameter of the model") for p in listed]


def _require_same_order(before: list[str], after: list[str]) -> None:
    for position, (was, now) in enumerate(zip(before, after, strict=False)):
        if was != now:
            raise Wrong(
                "order_changed",
                f"Position {position} in the optimizer was `{was}`, and is now `{now}`.",
                "Training goes on, but a checkpoint knows parameters by position. Resume it in "
                "an optimizer built in the old order, and the state goes to the wrong ones.",
            )


def _require_right_memory(before: Record, after: Record) -> None:
    changed = differing(before.weights | before.buffers, after.weights | after.buffers)
    if body := [name for name in changed if name not in HEAD]:
        raise Wrong("body_changed", f"The swap changed the values of {listing(body)}.")
    if body := [name for name in differing(before.state, after.state) if name not in HEAD]:
        raise Wrong(
            "body_state_lost",
            f"The optimizer has lost its state for {listing(body)}.",
            "The body would get the same jolt as the agent at the start of this lesson. Only the "
            "old head's entries should go.",
        )
    if inherited := [name for name in HEAD if after.state[name]]:
        raise Wrong(
            "head_inherits_state",
            f"The optimizer already has state for the new {listing(inherited)}.",
            "The old averages describe other weights. The optimizer makes fresh state by itself "
            "at a parameter's first step.",
        )


def _places(groups: list[int] | None) -> str:
    return " and ".join(f"group {number}" for number in groups) if groups else "no group"


@exercise.core("The new head takes the old one's place, and the body keeps its state")
def swaps(swap_head: SwapHead) -> None:
    def check(where: torch.device) -> None:
        model = make_model().to(where)
        require_swap(swap_head, model, torch.optim.Adam(model.parameters(), lr=0.03), 5)

    on_each_machine(check)


@exercise.visible("A head with a group of its own stays in that group")
def keeps_its_group(swap_head: SwapHead) -> None:
    model = make_model().to(device())
    body, head = model.children()
    optimizer = torch.optim.Adam(body.parameters(), lr=0.003)
    optimizer.add_param_group({"params": head.parameters(), "lr": 0.03})
    require_swap(swap_head, model, optimizer, 5)
