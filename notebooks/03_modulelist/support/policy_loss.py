"""Exercise 5: from a plain list of log-probabilities to one loss, with its graph intact.

The statement asks nothing about devices, so these tensors stay on the CPU on every runner.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchclinic.checks import Exercise, Wrong, diagnose, is_close, require_type

exercise = Exercise(
    "policy_loss",
    "A loss from a list",
    names=("policy_loss",),
    hints=(
        "Nothing here needs registering. Use only arithmetic and torch operations on the tensors "
        "that you are given, and the graph takes care of itself.",
        "Print the shape of every intermediate result, for a list that mixes `()` and `(1,)`. "
        "`torch.stack` wants equal shapes, and `torch.cat` refuses `()`.",
        "Bring every log-probability to the same shape first. `reshape` and `squeeze` keep the "
        "graph; `.item()` and `torch.tensor(...)` do not.",
    ),
)

Answer = Callable[[list[Tensor], list[float]], object]


def leaves(*values: float | list[float]) -> list[Tensor]:
    """A log-probability of shape () for each number, and of shape (1,) for each list of one."""
    return [torch.tensor(value, requires_grad=True) for value in values]


def call(answer: Answer, log_probs: Sequence[Tensor], advantages: Sequence[float]) -> Tensor:
    """Call the answer, and require a 0-dim tensor."""
    given = f"The log-probabilities had shapes {_shapes(log_probs)}"
    no_axis = Wrong(
        "cat_of_scalars",
        f"{given}, and `torch.cat` refused them.",
        "`cat` joins tensors along an axis that they already have, and shape `()` has none.",
    )
    unequal = Wrong(
        "stack_of_mixed",
        f"{given}, and `torch.stack` refused them.",
        "Each holds one number, but to `stack` the shapes `()` and `(1,)` are different.",
    )
    in_place = Wrong(
        "in_place",
        "Your function tried to change one of the log-probabilities in place.",
        "`+=`, `*=` and methods that end in `_` write into the caller's tensor, also through a "
        "`reshape` of it. Which of your results needs to be a new tensor?",
    )
    with (
        diagnose(in_place, RuntimeError, match="leaf Variable .* in-place"),
        diagnose(no_axis, RuntimeError, match="zero-dimensional tensor"),
        diagnose(unequal, RuntimeError, match="stack expects each tensor"),
        diagnose(not_layers(), TypeError, match="is not a Module subclass"),
    ):
        result = answer(list(log_probs), list(advantages))
    loss = require_type(result, Tensor, "The loss", "a tensor, which can carry a graph")
    if loss.dim():
        raise Wrong(
            "not_zero_dim",
            f"{given}, and your loss has shape `{tuple(loss.shape)}`. It should have shape `()`.",
            "A loss is one number with no axes. Arithmetic keeps every axis of its operands, "
            "even one of length 1.",
        )
    return loss


def not_layers() -> Wrong:
    return Wrong(
        "tensors_in_modulelist",
        "A container of modules was handed a tensor.",
        "These tensors are results, not parts of a model. They need no registering, because "
        "each already remembers where it came from.",
    )


def judge(
    answer: Answer, log_probs: Sequence[Tensor], advantages: Sequence[float], expected: float
) -> None:
    """Require the `expected` loss, and the right gradient for each log-probability."""
    values = [log_prob.item() for log_prob in log_probs]
    loss = call(answer, log_probs, advantages)
    if not is_close(loss, expected, atol=1e-4):
        raise _why_value(loss.item(), expected, values, advantages)
    slopes = gradients(loss, log_probs)
    for index, (slope, advantage) in enumerate(zip(slopes, advantages, strict=True)):
        if not is_close(slope.sum(), -advantage):
            raise Wrong(
                "wrong_gradient",
                f"The loss is right, but its gradient for `log_probs[{index}]` is "
                f"{slope.item():.4g}. With an advantage of {advantage:g}, it should be "
                f"{-advantage:g}.",
                "Part of the arithmetic happened where autograd could not see it.",
            )


def gradients(loss: Tensor, sources: Sequence[Tensor]) -> list[Tensor]:
    """The loss's gradient for each source, all of which it must reach."""
    if not loss.requires_grad:
        raise Wrong(
            "graph_cut",
            "The loss has the right value but no `grad_fn`, so `backward()` would raise an error.",
            "`.item()`, `float()`, `.detach()` and `torch.tensor(...)` keep the number and drop "
            "its history. Where do the log-probabilities pass through one of those?",
        )
    spent = Wrong(
        "backward_fails",
        "A backward pass from your loss raised an error.",
        "Only build the loss: leave `backward()` to the caller, and change no tensor in place.",
    )
    with diagnose(spent):
        slopes = torch.autograd.grad(loss, list(sources), allow_unused=True)
    missed = [index for index, slope in enumerate(slopes) if slope is None]
    if len(missed) == len(sources):
        raise Wrong(
            "new_graph",
            "The loss has the right value and `backward()` runs, but no gradient reaches any "
            "log-probability.",
            "Its graph starts at a copy. `requires_grad=True` and `nn.Parameter` begin a new "
            "history; they cannot bring back the old one.",
        )
    if missed:
        raise Wrong(
            "some_cut",
            f"No gradient reaches `log_probs[{missed[0]}]`, of shape "
            f"`{tuple(sources[missed[0]].shape)}`, although it reaches others.",
            "What does your function do differently for that one?",
        )
    return list(slopes)


def _why_value(
    found: float, expected: float, values: Sequence[float], advantages: Sequence[float]
) -> Wrong:
    saw = f"For log-probabilities {_short(values)} and advantages {_short(advantages)}, your loss "
    saw += f"is {found:.6g}. It should be {expected:.6g}."
    if is_close(found, -expected):
        why = "An optimizer makes the loss smaller. Should that make a good action more likely?"
        return Wrong("sign", saw, why)
    if is_close(found, expected / len(values)):
        return Wrong("mean_not_sum", saw, f"Yours is {len(values)} times too small: it is a mean.")
    if is_close(found, -sum(values) * sum(advantages)):
        why = "Every log-probability was multiplied by every advantage. Shape `(n, 1)` times "
        return Wrong("broadcast", saw, f"{why}shape `(n,)` gives shape `(n, n)`.")
    why = "Each log-probability counts once, with its own advantage, just as they were given."
    return Wrong("wrong_value", saw, why)


def _short(numbers: Sequence[float]) -> str:
    shown = [f"{number:.4g}" for number in numbers[:5]] + ["..."] * (len(numbers) > 5)
    return f"`[{', '.join(shown)}]`"


def _shapes(tensors: Sequence[Tensor]) -> str:
    return " and ".join(dict.fromkeys(f"`{tuple(tensor.shape)}`" for tensor in tensors))


@exercise.core("Shape `()` gives the right loss, and gradients reach every log-probability")
def scalars(answer: Answer) -> None:
    judge(answer, leaves(-0.5, -1.0, -2.0), [2.0, -1.0, 3.0], expected=6.0)


@exercise.visible("Log-probabilities of shape `(1,)` work too")
def with_an_axis(answer: Answer) -> None:
    judge(answer, leaves([-0.25], [-1.5]), [4.0, 1.0], expected=2.5)


@exercise.visible("One list may mix the two shapes")
def mixed(answer: Answer) -> None:
    judge(answer, leaves(-1.0, [-0.5], -3.0), [1.0, 6.0, -2.0], expected=-2.0)
