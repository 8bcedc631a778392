"""Exercise 3: a tensor that is made inside forward."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from support.watching import backward, difference, tensor_from, watched
from torchclinic import device, gpus
from torchclinic.checks import Exercise, Wrong, is_close

Add = Callable[[Tensor], object]

exercise = Exercise(
    "add_positions",
    "Make a tensor in the right place",
    names=("add_positions",),
    hints=(
        "`torch.arange` counts for you. Broadcasting lines shapes up from the right, so what shape "
        "must the positions have to meet (batch, length, features) along `length`?",
        "Your function has no model to ask, and does not know which replica has called it. What "
        "is the one thing it has that is certainly in the right place?",
        "Every function that makes a tensor takes the keywords `device` and `dtype`.",
    ),
)


class AddPositions(nn.Module):
    """Carries the student's function into DataParallel."""

    def __init__(self, add: Add) -> None:
        super().__init__()
        self.add = add

    def forward(self, x: Tensor) -> object:
        return self.add(x)


def compare(add: Add, x: Tensor, *, parallel: bool = False) -> None:
    """Test the whole contract on `x`. Gradients are tested if `x` requires them."""
    where = f"For a `{x.dtype}` input of shape {tuple(x.shape)} on `{x.device}`"
    where += ", under DataParallel" if parallel else ""
    before = x.detach().cpu().double().clone()
    expected = torch.stack([step + t for t, step in enumerate(before.unbind(1))], dim=1)
    upstream = torch.randint(1, 9, x.shape).float()
    gradient: list[Tensor] = []
    given = x.clone() if x.requires_grad else x  # not a leaf, so an in-place answer gets this far
    if x.requires_grad:
        x.register_hook(gradient.append)

    model: nn.Module = nn.DataParallel(AddPositions(add)) if parallel else AddPositions(add)
    with watched(model, where):
        result = model(given)
    result = tensor_from(result, "The result")

    if not torch.equal(given.detach().cpu().double(), before):
        why = "`+=` and methods that end in `_` write into the caller's tensor."
        raise Wrong("in_place", f"{where}, `x` itself was changed.", why)
    if result.device != x.device:
        why = "The caller chose the device. Bring the positions to `x`, not `x` to the positions."
        raise Wrong("result_moved", f"{where}, the result is on `{result.device}`.", why)
    if result.dtype != x.dtype:
        why = "Adding two floating dtypes gives the wider one. Which dtype do your positions have?"
        raise Wrong("dtype", f"{where}, the result is `{result.dtype}`.", why)
    tolerance = 4 * torch.finfo(x.dtype).eps
    if x.dtype.itemsize == 2:
        tolerance /= 2  # two roundings, and still fine enough to tell one position from the next
    if not is_close(
        result, expected, rtol=tolerance, atol=tolerance * (1 + before.abs().max().item())
    ):
        raise _wrong_values(where, result, before, expected)
    if x.requires_grad:
        backward(result, upstream, where)
        if not gradient or not is_close(gradient[0], upstream):
            why = "Adding a constant should pass every gradient back unchanged."
            raise Wrong("no_gradient", f"{where}, `x` did not get the result's gradient.", why)


def _wrong_values(where: str, result: Tensor, before: Tensor, expected: Tensor) -> Wrong:
    saw = f"{where}, the result {difference(result, expected)}."
    if result.shape != expected.shape:
        return Wrong("shape", saw, "What shape do your positions have when they meet `x`?")
    if is_close(result, expected + 1):
        return Wrong("counts_from_one", saw, "The first position is 0.")
    if is_close(result, expected, rtol=1e-2):
        error = (result.detach().cpu().double() - expected).abs().max()
        return Wrong(
            "precision",
            f"{where}, the result is out by as much as {error:.2g}.",
            "That is more than this dtype's rounding. Does anything pass through a narrower dtype?",
        )
    added = result.detach().cpu().double() - before
    if before.shape[1] > 1 and is_close(added[:, 0], added[:, 1], atol=1e-3):
        why = "Positions 0 and 1 got the same amount. Along which dimension do your numbers run?"
        return Wrong("wrong_axis", saw, why)
    return Wrong("values", saw, "Every element of `x[:, t, :]` should grow by `t`.")


@exercise.core("Position t grows by t")
def values(add: Add) -> None:
    with gpus(2, quiet=True):  # so that a stray `.cuda()` is shown the same way on every machine
        # Length and features are equal here, so that the wrong axis gives numbers to talk about.
        compare(add, torch.zeros(2, 3, 3))
        compare(add, torch.randn(2, 4, 3))


@exercise.core("It works in every replica")
def replicas(add: Add) -> None:
    with gpus(2, quiet=True):
        compare(add, torch.randn(5, 4, 3).to("cuda:0"), parallel=True)


@exercise.visible("The result keeps the input's dtype")
def dtype(add: Add) -> None:
    compare(add, torch.randn(2, 4, 3).to(device(), torch.float16))


@exercise.visible("Gradients reach the input")
def gradients(add: Add) -> None:
    compare(add, torch.randn(2, 4, 3).to(device()).requires_grad_())
