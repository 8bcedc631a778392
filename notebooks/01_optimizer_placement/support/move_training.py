"""Exercise 5: a run that has taken steps moves to another device or dtype."""

from collections.abc import Callable

import torch
from torch import nn
from torch.optim import Optimizer

from support.figures import links
from support.fixtures import make_model, train
from support.records import Record, listing, record, setting_change
from support.verdicts import on_each_machine, starter_shows
from torchclinic import gpus
from torchclinic.checks import Exercise, Wrong, diagnose, is_close

Move = Callable[[nn.Module, Optimizer, torch.device, torch.dtype], object]

exercise = Exercise(
    "move_training",
    "Move a run that has started",
    names=("move_training",),
    hints=(
        "`model.to` has done its half. Which tensors does the optimizer own, and where does it "
        "keep them?",
        "`optimizer.state` maps each parameter to a small dictionary. Its keys depend on the "
        "optimizer, and one of them must be left alone.",
        "A module's `.to()` works in place, but a tensor's returns a new tensor, which you have "
        "to store. There is a shorter way too: which method from Exercise 2 must already cope "
        "with state that was saved on another device? It goes by where the parameters are when "
        "you call it.",
    ),
)


def require_move(
    move: Move,
    model: nn.Module,
    optimizer: Optimizer,
    where: str | torch.device,
    dtype: torch.dtype,
    after: int = 3,
) -> None:
    """Train for `after` steps, move the run, look at every tensor, and train on."""
    target = torch.device(where)
    train(model, optimizer, after)
    before = record(model, optimizer)
    returned = move(model, optimizer, target, dtype)
    _require_model_moved(model, before, target, dtype)

    with diagnose(Wrong("optimizer_damaged", "The optimizer's groups or state cannot be read.")):
        now = record(model, optimizer)
    if cut_off := [name for name, held in before.groups.items() if held and not now.groups[name]]:
        raise Wrong(
            "parameters_replaced",
            f"The optimizer no longer holds {listing(cut_off)}.",
            "`model.to` keeps the parameter objects. A converted copy of one is another object.",
            links(model, optimizer),
        )
    if change := setting_change(before, now):
        raise Wrong("settings_lost", change, "A move should leave the groups as they are.")
    _require_state_moved(model, optimizer, before, returned)
    with diagnose(Wrong("cannot_continue", "After the move, the run cannot take a step.")):
        train(model, optimizer, 1)


def _require_model_moved(
    model: nn.Module, before: Record, target: torch.device, dtype: torch.dtype
) -> None:
    tensors = dict(model.named_parameters()) | dict(model.named_buffers())
    for name, old in (before.weights | before.buffers).items():
        wanted = dtype if old.is_floating_point() else old.dtype
        new = tensors.get(name)
        if new is None or (new.device, new.dtype) != (target, wanted):
            raise Wrong(
                "model_not_moved",
                f"`{name}` should be `{wanted}` on `{target}`, and is {_where(new)}.",
                "Every parameter and buffer goes to the device that was asked for, and the "
                "floating-point ones change dtype.",
            )
        if not is_close(new, old.to(wanted)):
            raise Wrong("model_changed", f"The move changed the values of `{name}`.")


def _require_state_moved(
    model: nn.Module, optimizer: Optimizer, before: Record, returned: object
) -> None:
    kind = type(optimizer).__name__
    behind: list[tuple[str, torch.Tensor, torch.Tensor]] = []
    arrived = 0
    for name, parameter in model.named_parameters():
        for key, old in before.state[name].items():
            new = optimizer.state.get(parameter, {}).get(key)
            what = f"{kind}'s `{key}` for `{name}`"
            if not isinstance(new, torch.Tensor):
                raise Wrong(
                    "state_lost",
                    f"{what} is {'gone' if new is None else 'no longer a tensor'}.",
                    "An optimizer with no state raises no error, but it starts again from "
                    "nothing, like the resumed agent. The state has to come along.",
                )
            if key == "step":
                if (new.device.type, new.dtype) != ("cpu", old.dtype):
                    raise Wrong(
                        "step_converted",
                        f"{what} is now {_where(new)}.",
                        "It is a count, which torch keeps in float32 on the CPU wherever the "
                        "parameter is. In bfloat16 it would stick at 256.",
                    )
            elif (new.device, new.dtype) != (parameter.device, parameter.dtype):
                behind.append((what, new, parameter))
                continue
            else:
                arrived += 1
            if not is_close(new, old.to(new.dtype), atol=1e-9):
                raise Wrong(
                    "state_lost",
                    f"{what} has other values than before the move.",
                    "The numbers should come along, changed only by the new dtype's rounding.",
                )
    if not behind:
        return
    what, tensor, owner = behind[0]
    saw = f"{what} is {_where(tensor)}, while the parameter is {_where(owner)}."
    figure = links(model, optimizer)
    if isinstance(returned, Optimizer) and returned is not optimizer:
        why = "You return another optimizer, but the caller goes on with the one that it passed."
        raise Wrong("new_optimizer", saw, why, figure)
    if arrived:
        why = "Some of the state moved, and this did not. How do you choose what to convert?"
        raise Wrong("state_partly_moved", saw, why, figure)
    why = (
        "`model.to` does not know that the optimizer exists. Each tensor of its state needs the "
        "new device and the new dtype, and the converted tensor has to be put back."
    )
    raise Wrong("state_left_behind", saw, why, figure)


def _where(tensor: torch.Tensor | None) -> str:
    return "missing" if tensor is None else f"`{tensor.dtype}` on `{tensor.device}`"


def _adam_run_moves(move: Move, start: torch.device, end: torch.device, dtype: torch.dtype) -> None:
    model = make_model().to(start)
    require_move(move, model, torch.optim.Adam(model.parameters(), lr=0.03), end, dtype)


@exercise.core("Adam's state follows the model into float64")
def follows_dtype(move: Move) -> None:
    with starter_shows("state_left_behind"):
        on_each_machine(lambda where: _adam_run_moves(move, where, where, torch.float64))


@exercise.visible("Adam's state follows the model to a GPU")
def follows_device(move: Move) -> None:
    with gpus(1, quiet=True):
        _adam_run_moves(move, torch.device("cpu"), torch.device("cuda:0"), torch.float32)
