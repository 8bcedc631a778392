"""Exercise 2: find the module that failed, and leave no hook behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from support.fixtures import Detector, make_config
from torchclinic import device, views
from torchclinic.checks import Exercise, Wrong, diagnose, require_type

exercise = Exercise(
    "first_mismatch",
    "Find the layer that failed",
    names=("first_mismatch",),
    hints=(
        "Look again at the lines that the demonstration printed. At the moment of the error, "
        "which modules had started and not finished? Which of them started last?",
        "Calls nest like brackets, so a list can track them: it grows when a module starts, and "
        "shrinks when one finishes. `model.named_modules()` gives every module with its name.",
        "Keep every handle, and remove them all in a `finally`. Mind that a lambda returns its "
        "expression: a hook that returns anything but `None` replaces the data.",
    ),
)

Finder = Callable[[nn.Module, Tensor], object]
_NOT_A_TENSOR = "must be Tensor, not|object has no attribute '(shape|size)'"


class Residual(nn.Module):
    """Adds its input to its body's output, which fails if the body changes the width."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


@contextmanager
def hooks_as_found(model: nn.Module) -> Iterator[None]:
    """Require that the block leaves the hooks as they were. They are put back either way."""
    # torch has no public way to list hooks.
    tables = [torch_module._global_forward_hooks, torch_module._global_forward_pre_hooks]
    tables += [t for m in model.modules() for t in (m._forward_hooks, m._forward_pre_hooks)]
    saved = [dict(table) for table in tables]
    try:
        yield
        pairs = list(zip(tables, saved, strict=True))
        added = sum(len(now.keys() - then.keys()) for now, then in pairs)
        removed = any(then.keys() - now.keys() for now, then in pairs)
    finally:
        for table, contents in zip(tables, saved, strict=True):
            table.clear()
            table.update(contents)
    if added:
        raise Wrong(
            "hook_left",
            f"Your function left {added} of its hooks behind. This check has removed them.",
            "They would run in every later pass. Is each one removed on every way out of your "
            "function: a pass that works, a `RuntimeError`, and any other error?",
        )
    if removed:
        saw = "Your function removed a hook that somebody else had registered."
        raise Wrong("other_hooks_removed", saw, "Remove your own hooks alone, by their handles.")


def judge(
    find: Finder,
    model: nn.Module,
    shape: tuple[int, ...],
    expected: tuple[str, tuple[int, ...]] | None,
) -> None:
    """Require `expected` when `model` is given a batch of this shape."""
    model.to(device())
    x = torch.randn(shape).to(device())
    escaped = Wrong(
        "error_escapes",
        "The model's `RuntimeError` came out of your function.",
        "That error is the thing to report on, so catch it.",
    )
    replaced = Wrong(
        "not_a_tensor",
        "Something that should have been a tensor was not one.",
        "A hook's `args` is a tuple of inputs. And whatever a hook returns, other than `None`, "
        "replaces the data: what do yours return?",
    )
    with (
        hooks_as_found(model),
        diagnose(escaped, RuntimeError, "shape|size|channels"),
        diagnose(replaced, (TypeError, AttributeError), _NOT_A_TENSOR),
    ):
        result = find(model, x.clone())

    def wrong(diagnosis: str, saw: str, why: str) -> Wrong:
        return Wrong(diagnosis, saw, why, lambda: views.shape_flow(model, x))

    if expected is None:
        if result is not None:
            saw = f"This model runs to its end, and your function returned `{result!r}`."
            raise wrong("false_alarm", saw, "With no error there is nothing to report.")
        return
    result = tuple(result) if isinstance(result, list) else result
    pair = require_type(result, tuple, "The result for a model that fails", "`(name, shape)`")
    if len(pair) != 2 or not isinstance(pair[0], str) or not isinstance(pair[1], tuple | list):
        raise Wrong("not_a_pair", f"The result is `{pair!r}`.", "Return a name and a shape.")
    name, culprit = pair[0], expected[0]
    if name != culprit:
        saw = f"You blamed `{name!r}`, and the error came from `{culprit!r}`."
        if name not in dict(model.named_modules()):
            raise wrong("not_its_name", saw, "Use the name that `model.named_modules()` gives.")
        if _is_inside(culprit, name):
            why = "The module that you named was running, but so was one inside it."
            raise wrong("outer_module", saw, why)
        if _is_inside(name, culprit):
            why = "The module that you named had already finished. The error came afterwards, "
            why += "from its parent's own code. How can you tell that a module has finished?"
            raise wrong("finished_module", saw, why)
        why = "The module that you named was not running when the error came. If your hooks are "
        why += "made in a loop, check too that each keeps its own name, not the loop's last."
        raise wrong("other_module", saw, why)
    if tuple(pair[1]) != expected[1]:
        saw = f"You reported {tuple(pair[1])} for `{name!r}`, which was given {expected[1]}."
        raise wrong("other_shape", saw, "Report the input of the very call that failed.")


def _is_inside(name: str, parent: str) -> bool:
    return parent == "" or name.startswith(f"{parent}.")


@exercise.core("The layer that broke the search is found, and no hook is left")
def the_lessons_model(find: Finder) -> None:
    model = Detector(make_config(16))
    model.disc[0] = nn.Linear(10, 128)
    judge(find, model, (4, 24), ("disc.0", (4, 16)))


@exercise.core("A model that runs gives `None`")
def sound(find: Finder) -> None:
    judge(find, Detector(make_config()), (4, 24), None)


@exercise.visible("An error in a block's own code is blamed on the block")
def own_code(find: Finder) -> None:
    model = nn.Sequential(nn.Linear(5, 8), Residual(nn.Linear(8, 6), nn.ReLU()), nn.Linear(6, 2))
    judge(find, model, (3, 5), ("1", (3, 8)))
