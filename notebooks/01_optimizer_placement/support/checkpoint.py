"""Exercise 2: a resumed run is the run that was interrupted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, StepLR

from support.figures import links, two_runs
from support.fixtures import make_model, training
from support.records import differing, first_change, listing, record, setting_change
from support.verdicts import on_each_machine
from torchclinic import device
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, is_close

Transfer = Callable[[str, nn.Module, Optimizer, LRScheduler], object]
LABELS = ("uninterrupted", "resumed by your code")

exercise = Exercise(
    "checkpoint",
    "Resume exactly",
    names=("save_checkpoint", "load_checkpoint"),
    hints=(
        "Three objects change as the run goes on. How many of them reach the file?",
        "Optimizers and schedulers have the same two methods for this that a model has.",
        "`torch.save` takes one object, but that may be a dictionary with several entries. "
        "Each entry should be plain data, and not the live object that it describes.",
    ),
)


class Run(NamedTuple):
    model: nn.Module
    optimizer: Optimizer
    scheduler: LRScheduler

    def go(self, steps: int) -> tuple[list[float], list[float]]:
        """Train, and return the loss and the last group's learning rate at each step."""
        losses, rates, loop = [], [], training(*self)
        for _ in range(steps):
            rates.append(float(self.optimizer.param_groups[-1]["lr"]))
            losses.append(next(loop))
        return losses, rates


def adam_run(step_size: int = 10, where: torch.device | None = None) -> Run:
    model = make_model().to(where or device())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    return Run(model, optimizer, StepLR(optimizer, step_size, gamma=0.5))


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def save_to(path: Path, save: Transfer, run: Run) -> None:
    """Save the run, and see that it is unharmed and that the file is plain data."""
    before, schedule = record(run.model, run.optimizer), run.scheduler.last_epoch
    save(str(path), *run)
    change = first_change(before, record(run.model, run.optimizer))
    if change or run.scheduler.last_epoch != schedule:
        raise Wrong(
            "saving_changes_run",
            f"Saving changed {change or 'the position of the scheduler'}.",
            "A run usually carries on after a checkpoint, so saving should only read.",
        )
    if not path.is_file():
        raise Wrong(
            "no_file",
            "There is no file at `path` after `save_checkpoint`.",
            "Write to the path that you are given, exactly as it is.",
        )
    refused = Wrong(
        "not_plain_data",
        "A default `torch.load` refuses your file.",
        "It opens tensors, numbers, strings and containers of those. Is there a live object in "
        "what you save, or a method that you forgot to call?",
    )
    with diagnose(refused):
        torch.load(path, weights_only=True)


def require_resumes(
    save: Transfer, load: Transfer, new_run: Callable[[], Run], saved_at: int, more: int = 12
) -> None:
    """Interrupt a run, resume it in new objects, and compare it with one that carried on."""
    run, resumed = new_run(), new_run()
    early_losses, early_rates = run.go(saved_at)
    with scratch() as folder:
        save_to(folder / "run.pt", save, run)
        load(str(folder / "run.pt"), *resumed)
    what = f"{type(run.optimizer).__name__} with {type(run.scheduler).__name__}"
    saved, loaded = record(run.model, run.optimizer), record(resumed.model, resumed.optimizer)
    position = resumed.scheduler.last_epoch
    if cut_off := [name for name, groups in loaded.groups.items() if not groups]:
        raise Wrong(
            "parameters_replaced",
            f"After loading, the optimizer no longer holds {listing(cut_off)}.",
            "The saved values should go into the parameter objects that the model already has. "
            "Something put new objects in their place, on one side or the other.",
            links(resumed.model, resumed.optimizer),
        )
    if names := differing(saved.places, loaded.places):
        raise Wrong(
            "model_moved",
            f"`{names[0]}` was {saved.places[names[0]]}, and loading made it "
            f"{loaded.places.get(names[0])}.",
            "The caller has already put the new model where it belongs.",
        )
    expected, expected_rates = run.go(more)
    with diagnose(Wrong("cannot_continue", f"The resumed run ({what}) cannot take a step.")):
        losses, rates = resumed.go(more)
    curves = two_runs(LABELS, early_losses, expected, losses, "checkpoint")

    if names := differing(saved.weights, loaded.weights):
        raise Wrong(
            "weights_lost",
            f"After loading, the model does not have the saved values of {listing(names)}.",
            "Load into the objects that you are given. Assigning to the name `model` inside "
            "your function changes nothing for the caller.",
            curves,
        )
    if names := differing(saved.buffers, loaded.buffers):
        raise Wrong(
            "buffers_lost",
            f"The parameters came back, but not {listing(names)}.",
            "Buffers are part of a model too, and `parameters()` leaves them out.",
        )
    if names := differing(saved.state, loaded.state):
        saw = (
            f"The resumed {type(run.optimizer).__name__} lacks its saved state for "
            f"{listing(names)}. One step later the loss is {losses[1]:.3g}, against "
            f"{expected[1]:.3g} in the uninterrupted run."
        )
        why = "That state belongs to the optimizer, and is not in the model's state dict."
        if position == 0 and not any(loaded.state.values()):
            raise NotAttempted(saw, why, curves)
        raise Wrong("optimizer_state_lost", saw, f"{why} Is all of it saved, and loaded?", curves)
    if change := setting_change(saved, loaded):
        raise Wrong(
            "settings_lost",
            f"After loading ({what}), {change}",
            "The optimizer's settings change during a run, since a scheduler writes into its "
            "groups. They need to come back exactly as they were.",
            curves,
        )
    if not is_close(rates, expected_rates, atol=0):
        step = next(n for n in range(more) if not is_close(rates[n], expected_rates[n], atol=0))
        raise Wrong(
            "schedule_lost",
            f"The resumed run ({what}) starts well, but at step {saved_at + step} its learning "
            f"rate is {rates[step]:.3g} and should be {expected_rates[step]:.3g}.",
            "A scheduler has a memory too: how far it has come, and whatever else its rule "
            "needs. Does all of that come back?",
            two_runs(LABELS, early_rates, expected_rates, rates, "checkpoint", "learning rate"),
        )
    if not is_close(losses, expected):
        raise Wrong(
            "path_differs",
            f"The resumed run ({what}) reaches a loss of {losses[-1]:.4g}, and the uninterrupted "
            f"one {expected[-1]:.4g}.",
            "Does loading change anything else, such as the model's training mode?",
            curves,
        )


@exercise.core("At a steady learning rate, the resumed run follows the uninterrupted one")
def resumes_adam(save: Transfer, load: Transfer) -> None:
    require_resumes(save, load, lambda: adam_run(1000, torch.device("cpu")), saved_at=50)


@exercise.core("The run may be on the CPU or on a GPU")
def resumes_anywhere(save: Transfer, load: Transfer) -> None:
    on_each_machine(
        lambda where: require_resumes(save, load, lambda: adam_run(1000, where), saved_at=1, more=2)
    )


@exercise.visible("The schedule carries on from where it stopped")
def resumes_schedule(save: Transfer, load: Transfer) -> None:
    require_resumes(save, load, adam_run, saved_at=15, more=20)
