"""Exercise 6: the mismatch that raises nothing."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from support.figures import broadcast_table
from torchclinic import device
from torchclinic.checks import Exercise, NotAttempted, Wrong, diagnose, is_close, require_type

exercise = Exercise(
    "regression_loss",
    "A loss that cannot broadcast",
    names=("regression_loss",),
    hints=(
        "Work in three steps: bring both tensors to one form, compare their shapes, and only "
        "then subtract.",
        "Which is safer: removing dimensions of size 1, or adding one where it is missing? "
        "Think of what `squeeze()` does to a batch of one.",
        "Equal numbers of elements do not make equal shapes: (2, 3) and (3, 2) do not match.",
    ),
)

Loss = Callable[[Tensor, Tensor], object]
Shape = tuple[int, ...]


def require_loss(loss_fn: Loss, predicted: Shape, wanted: Shape) -> None:
    """Require the value and the gradient, worked out here one pair of numbers at a time."""
    count = math.prod(predicted)
    truth = [float(2 * index - 3) for index in range(count)]
    errors = [(0.5, -1.0, 0.25, 1.5, -0.75)[index % 5] for index in range(count)]
    guesses = [target + error for target, error in zip(truth, errors, strict=True)]
    leaf = torch.tensor(guesses).to(device()).requires_grad_()
    predictions = leaf.reshape(predicted).clone()
    targets = torch.tensor(truth).reshape(wanted).to(device())
    case = f"predictions of shape {predicted} and targets of shape {wanted}"

    why = "These two match: they have the same number of examples, and of values for each."
    with diagnose(Wrong("match_refused", f"Your function refused {case}.", why), ValueError):
        loss = require_type(loss_fn(predictions, targets), Tensor, "The loss", "a tensor")
    for tensor, shape, values in [(predictions, predicted, guesses), (targets, wanted, truth)]:
        if tensor.shape != shape or not is_close(tensor.flatten(), values):
            saw = f"Your function changed one of its arguments, given {case}."
            raise Wrong("input_changed", saw, "The caller still needs them. Is a step in place?")
    if loss.dim() != 0:
        saw = f"For {case}, the loss has shape {tuple(loss.shape)}."
        raise Wrong("not_scalar", saw, "The mean is over every value, so one number is left.")

    mean = sum(error**2 for error in errors) / count
    if not is_close(loss, mean):
        saw = f"For {case}, your loss is {loss.item():.4g}, and should be {mean:.4g}."
        if is_close(loss, sum((g - t) ** 2 for g in guesses for t in truth) / count**2):
            why = "Every prediction was compared with every target. What are the two shapes at "
            why += "the moment when you subtract?"
            if (predicted, wanted) == ((4, 1), (4,)):  # the first case, which the starter fails
                column, flat = torch.tensor(guesses)[:, None], torch.tensor(truth)
                raise NotAttempted(saw, why, lambda: broadcast_table(column, flat))
            raise Wrong("still_broadcasts", saw, why)
        raise Wrong("value", saw, "Square each value's own error, and take the mean of them all.")
    cut = Wrong(
        "gradient_cut",
        "The loss has the right value, but its gradient does not reach the predictions rightly.",
        "`.item()`, `.detach()` and `torch.tensor(...)` all leave the graph behind.",
    )
    with diagnose(cut, RuntimeError):
        loss.backward()
    if not is_close(leaf.grad, [2 * error / count for error in errors]):
        raise cut


def require_refused(loss_fn: Loss, predicted: Shape, wanted: Shape) -> None:
    case = f"Predictions of shape {predicted} and targets of shape {wanted} do not match"
    why = "Compare the shapes yourself, before torch has a chance to."
    with diagnose(Wrong("other_error", f"{case}, and the error should be a `ValueError`.", why)):
        try:
            loss_fn(torch.randn(predicted).to(device()), torch.randn(wanted).to(device()))
        except ValueError:
            return
    raise Wrong(
        "mismatch_accepted",
        f"{case}, yet your function raised nothing.",
        "The number of examples must agree, and so must the number of values for each. Do you "
        "compare them, and do so before any reshaping can hide a difference?",
    )


@exercise.core("Each prediction meets its own target")
def column_and_flat(loss_fn: Loss) -> None:
    require_loss(loss_fn, (4, 1), (4,))


@exercise.visible("Shapes that already agree still work")
def equal_shapes(loss_fn: Loss) -> None:
    require_loss(loss_fn, (4, 1), (4, 1))
    require_loss(loss_fn, (4, 3), (4, 3))


@exercise.visible("Three predictions for each target are refused")
def refuses(loss_fn: Loss) -> None:
    require_refused(loss_fn, (4, 3), (4, 1))
