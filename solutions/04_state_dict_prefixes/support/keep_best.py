"""Exercise 7: keep the best weights while training goes on."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from support.fixtures import Net, differing, listed, values_of
from torchclinic import views
from torchclinic.checks import Exercise, NotAttempted, Wrong, is_close

Trainer = Callable[..., object]

exercise = Exercise(
    "keep_best",
    "Keep the best weights",
    names=("keep_best",),
    hints=(
        "The loop picks the right epoch. What happens to the tensors in `best_state` during the "
        "epoch after it?",
        "A new dict of the same tensors is no help, and nor is a new tensor over the same memory. "
        "Try your idea in a spare cell, and compare `data_ptr()` with the model's.",
    ),
)


class Watched(Net):
    """Remembers the state dicts that it handed out, so that the feedback can be precise."""

    def __init__(self, *paths: str) -> None:
        super().__init__(*paths)
        self.handed_out: list[object] = []

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.handed_out.append(super().state_dict(*args, **kwargs))
        return self.handed_out[-1]


class Run:
    """A scripted training run. Each epoch adds 1, in place, to every parameter and buffer."""

    def __init__(self, model: Watched, losses: Sequence[float], untrained: float) -> None:
        self.model, self.losses, self.untrained = model, losses, untrained
        self.home = next(model.parameters()).device
        self.history = [values_of(self.model)]
        self._start = self._clock()

    def _clock(self) -> float:
        return next(self.model.parameters()).flatten()[0].item()

    def epoch_held(self) -> int:
        """The epoch whose weights the model has now."""
        return round(self._clock() - self._start)

    def require_at_home(self) -> None:
        if (found := next(self.model.parameters()).device) != self.home:
            raise Wrong(
                "moves_model",
                f"The model began on `{self.home}`, and was then found on `{found}`.",
                "A module's `.cpu()` and `.to()` work in place, unlike a tensor's.",
            )

    def train_epoch(self) -> None:
        self.require_at_home()
        if self.epoch_held() != len(self.history) - 1:
            raise Wrong(
                "disturbs_training",
                f"Epoch {len(self.history)} began from the weights of epoch {self.epoch_held()}.",
                "A loss can rise and then fall further, so each epoch goes on from the last. "
                "When is the moment to go back?",
            )
        for tensor in nn.Module.state_dict(self.model).values():
            tensor.add_(1)
        self.history.append(values_of(self.model))

    def validation_loss(self) -> float:
        epoch = self.epoch_held()
        return self.losses[epoch - 1] if 1 <= epoch <= len(self.losses) else self.untrained


def require_best(
    keep_best: Trainer,
    losses: Sequence[float],
    best: int,
    layers: Sequence[str] = ("encoder", "head"),
    where: str = "cpu",
    untrained: float | None = None,
) -> None:
    """`best` is the epoch that should be kept, counted from 1. `untrained` is epoch 0's loss.

    The runner does not choose `where`: `.cpu()` copies from a GPU alone, so the mark would vary.
    """
    model = Watched(*layers).to(where)
    parameters = list(model.parameters())
    run = Run(model, losses, max(losses) + 1 if untrained is None else untrained)
    # An answer may keep its best weights in a file, which should not land beside the notebook.
    with tempfile.TemporaryDirectory(prefix="clinic-") as folder, contextlib.chdir(folder):
        returned = keep_best(model, run.train_epoch, run.validation_loss, len(losses))
    run.require_at_home()
    if len(run.history) - 1 != len(losses):
        raise Wrong(
            "epoch_count",
            f"Asked for {len(losses)} epochs, your code trained for {len(run.history) - 1}.",
            "A loss can rise and then fall further, so every epoch has to run.",
        )
    if run.epoch_held() != best:
        raise _wrong_epoch(run, best)
    if stale := differing(model, run.history[best]):
        raise Wrong(
            "partly_restored",
            f"The model is back at epoch {best}, except for {listed(stale)}.",
            "Buffers change in training too, and belong with the weights of their own epoch.",
        )
    if list(map(id, model.parameters())) != list(map(id, parameters)):
        raise Wrong(
            "replaces_parameters",
            "The model has the right values, but in new `Parameter` objects.",
            "The optimizer still holds the old ones, so further training would change nothing.",
        )
    if not is_close(returned, losses[best - 1]):
        raise Wrong(
            "wrong_loss",
            f"The lowest loss was {losses[best - 1]}, and your function returned `{returned!r}`.",
            "The caller needs the loss that goes with the weights that you kept.",
        )


def _wrong_epoch(run: Run, best: int) -> Wrong | NotAttempted:
    model, held = run.model, run.epoch_held()
    saw = f"The loss was lowest after epoch {best}, but the model ends with epoch {held}'s weights."

    def figure() -> Any:
        return views.curves(
            {"validation loss": dict(enumerate(run.losses, 1))},
            title=f"Epoch {best} was the best, and epoch {held} was kept",
            xlabel="epoch",
            mark=(held, "your model"),
        )

    if model.offered is None and held == len(run.losses):
        why = "Nothing was loaded into the caller's model. Assigning to `model` only moves a name."
        return Wrong("not_restored", saw, why, figure)
    if not _shares_memory(model.offered, model):
        why = "Look at your comparison, its starting value, and when you take the copy."
        return Wrong("wrong_epoch", f"{saw} The losses were {list(run.losses)}.", why, figure)
    if any(model.offered is state for state in model.handed_out):
        why = "The state dict that you kept followed the model, so loading it changed nothing."
        return NotAttempted(saw, why, figure)
    why = (
        "You made a new dict, but its tensors still share the model's memory. `.copy()` and "
        "`.detach()` copy no numbers, and nor does `.cpu()` for a tensor that is already there."
    )
    return Wrong("shallow_copy", saw, why, figure)


def _shares_memory(state: object, model: nn.Module) -> bool:
    addresses = {parameter.data_ptr() for parameter in model.parameters()}
    tensors = state.values() if isinstance(state, Mapping) else ()
    return any(isinstance(t, Tensor) and t.data_ptr() in addresses for t in tensors)


@exercise.core("The model ends with the weights of its best epoch")
def restores(keep_best: Trainer) -> None:
    require_best(keep_best, [0.9, 0.5, 0.3, 0.4, 0.6, 0.8], best=3)


@exercise.visible("Training runs on past a bad epoch")
def runs_on(keep_best: Trainer) -> None:
    require_best(keep_best, [0.7, 0.9, 0.4, 0.5], best=3)
