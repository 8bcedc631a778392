"""Exercise 4: constants that belong to the model."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from support.watching import build, difference, picture, tensor_from, watched
from torchclinic import device, gpus
from torchclinic.checks import Exercise, Wrong, diagnose, is_close

Kind = Callable[..., object]

MEAN, STD = [20.0, 1000.0, 0.5], [5.0, 40.0, 0.25]

exercise = Exercise(
    "normalizer",
    "Constants that travel with the model",
    names=("Normalizer",),
    hints=(
        "Go through the table above with the contract beside it. Which row is moved, copied and "
        "saved, but never trained?",
        "`nn.BatchNorm1d` has the same need for its `running_mean`. Look through the methods of "
        "`nn.Module` whose names start with `register_`.",
    ),
)


def make(kind: Kind, mean: list[float], std: list[float]) -> nn.Module:
    return build(kind, "Normalizer", torch.tensor(mean), torch.tensor(std))


def compare(
    model: nn.Module,
    mean: list[float],
    std: list[float],
    where: str,
    *,
    on: torch.device | str = "cuda:0",
    dtype: torch.dtype = torch.float32,
    diagnosis: str = "values",
    why: str = "The result should be `(x - mean) / std`.",
    is_starter: Callable[[str], bool] = lambda diagnosis: False,
) -> None:
    """Give the model rows that lie a known number of deviations from the mean."""
    expected = torch.randint(-3, 4, (7, len(mean))).float()
    x = (torch.tensor(mean) + expected * torch.tensor(std)).to(on, dtype)
    with watched(model, where, is_starter) as run:
        output = model(x)
    output = tensor_from(output)
    if (output.device, output.dtype) != (x.device, dtype):
        raise Wrong(
            "does_not_follow",
            f"{where}, the output is `{output.dtype}` on `{output.device}`.",
            f"The model and its input were both `{dtype}` on `{x.device}`. What stayed behind, or "
            "was converted in `forward`?",
        )
    if not is_close(output, expected, atol=1e-2):
        saw = f"{where}, the output {difference(output, expected)}."
        raise Wrong(diagnosis, saw, why, picture(run) if run.replicated else None)


def restores(kind: Kind, mean: list[float], std: list[float]) -> None:
    saved = make(kind, mean, std).state_dict()
    blank = make(kind, [0.0] * len(mean), [1.0] * len(std))
    with diagnose(Wrong("not_saved", "One Normalizer's state dict did not load into another.")):
        blank.load_state_dict(saved)
    compare(
        blank.to(device()),
        mean,
        std,
        "After loading a state dict into a Normalizer built with zeros and ones",
        on=device(),
        diagnosis="not_saved",
        why=f"The state dict's keys were `{list(saved)}`. Are both constants in it, and does "
        "`forward` use the ones that were loaded?",
    )


def never_trains(model: nn.Module) -> None:
    if names := [name for name, _ in model.named_parameters()]:
        raise Wrong(
            "parameters",
            f"`parameters()` holds `{names}`.",
            "Even a frozen parameter is handed to the optimizer, and starts to train as soon as "
            "somebody calls `requires_grad_(True)` on the model. What else can a module register?",
        )


@exercise.core("Every replica has the constants")
def replicas(kind: Kind) -> None:
    with gpus(2, quiet=True):
        model = make(kind, MEAN, STD).to("cuda:0")
        plain = [value for value in vars(model).values() if isinstance(value, Tensor)]
        untouched = not model.state_dict() and all(tensor.is_cpu for tensor in plain)
        compare(
            nn.DataParallel(model),
            MEAN,
            STD,
            "Under DataParallel on two GPUs",
            is_starter=lambda diagnosis: diagnosis == "left_behind" and untouched,
        )


@exercise.visible("There is nothing for an optimizer to train")
def no_parameters(kind: Kind) -> None:
    never_trains(make(kind, MEAN, STD))


@exercise.visible("The state dict carries the constants")
def state_dict(kind: Kind) -> None:
    restores(kind, MEAN, STD)
