"""Exercise 7: the student's test, tried on sound and broken models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from support.figure import draw_forward
from torchclinic import gpus
from torchclinic.checks import Exercise, Wrong, diagnose, require_type

Test = Callable[[nn.Module, Tensor], object]
Forward = Callable[[Any, Tensor], Tensor]

exercise = Exercise(
    "catch_device_bug",
    "Catch it before it ships",
    names=("is_parallel_safe",),
    hints=(
        "Do not look for the causes, of which there are too many. Run the model both ways and "
        "compare what comes out. Remember that a replica can raise more than `RuntimeError`.",
        "Write a helper that runs one model and returns its output and a list of gradients. "
        "`copy.deepcopy` gives you a model that you are free to change, without old gradients.",
        "`torch.allclose` broadcasts, or raises, if the shapes differ, and cannot take `None`. "
        "Deal with both before you call it.",
    ),
)


class Specimen(nn.Module):
    """Two layers, any extra attributes, and a `forward` that is given as a function."""

    def __init__(self, forward: Forward, **extras: object) -> None:
        super().__init__()
        self.body, self.head = nn.Linear(4, 8), nn.Linear(8, 3)
        self.compute = forward
        for name, value in extras.items():
            setattr(self, name, value)

    def forward(self, x: Tensor) -> Tensor:
        return self.compute(self, x)


def plain(model: Any, x: Tensor) -> Tensor:
    return model.head(model.body(x).tanh())


def sends_to_stored_device(model: Any, x: Tensor) -> Tensor:
    x = x.to(model.device)
    return plain(model, x)


def verdict(test: Test, model: nn.Module, x: Tensor, what: str) -> bool:
    escaped = Wrong(
        "error_escapes",
        f"Given {what}, your test raised instead of answering.",
        "An error under DataParallel means `False`, whatever its type. If the error is in your "
        "comparison, think about other shapes, and gradients that are `None`.",
    )
    with diagnose(escaped):
        answer = test(model, x)
    if getattr(answer, "shape", None) == () and hasattr(answer, "item"):
        answer = answer.item()  # a truth value from torch or NumPy
    return require_type(answer, bool, f"The answer for {what}", "`True` or `False`")


def judge(
    test: Test, model: nn.Module, what: str, *, safe: bool, diagnosis: str, why: str, rows: int = 5
) -> None:
    """`what` describes the model, as in "a model with dropout"."""
    batch = torch.randn(rows, 4) + torch.arange(rows)[:, None] / 2  # the slices differ clearly
    with gpus(2, quiet=True):
        model, x = model.to("cuda:0"), batch.to("cuda:0")
        if verdict(test, model, x, what) != safe:
            shows_in_forward = not safe and diagnosis != "misses_gradient"
            raise Wrong(
                diagnosis,
                f"Your test said `{not safe}` for {what}, which is {'' if safe else 'not '}safe.",
                why,
                partial(_figure, model, batch) if shows_in_forward else None,
            )


def _figure(model: nn.Module, batch: Tensor) -> Any:
    with gpus(2, quiet=True):
        return draw_forward(nn.DataParallel(model.to("cuda:0").eval()), batch.to("cuda:0"))


def leaves_alone(test: Test, model: nn.Module, what: str) -> None:
    """The model must come back with its modes, weights and gradients as they were."""

    def state() -> dict[str, object]:
        return {
            "layers' modes": [module.training for module in model.modules()],
            "weights or buffers": [(t.device, t.tolist()) for t in model.state_dict().values()],
            "`requires_grad` flags": [p.requires_grad for p in model.parameters()],
            "gradients": [None if p.grad is None else p.grad.tolist() for p in model.parameters()],
        }

    with gpus(2, quiet=True):
        model.to("cuda:0")
        before = state()
        verdict(test, model, torch.randn(6, 4).to("cuda:0"), what)
        after = state()
    if changed := [name for name in before if before[name] != after[name]]:
        raise Wrong(
            "changes_model",
            f"Given {what}, your test changed its {' and '.join(changed)}.",
            "Somebody may call it in the middle of training. What could you experiment on instead?",
        )


@exercise.core("A sound model passes")
def sound(test: Test) -> None:
    why = "Do both runs use the same weights, start without gradients, and allow for rounding?"
    judge(test, Specimen(plain), "a plain network", safe=True, diagnosis="false_alarm", why=why)


@exercise.core("A stored device is caught")
def stored_device(test: Test) -> None:
    judge(
        test,
        Specimen(sends_to_stored_device, device=torch.device("cuda:0")),
        "a model that sends its input to a stored `cuda:0`",
        safe=False,
        diagnosis="misses_error",
        why="It raises in replica 1. Does your test run it under `nn.DataParallel`?",
    )


@exercise.visible("A silent difference is caught")
def silent(test: Test) -> None:
    judge(
        test,
        Specimen(lambda m, x: plain(m, x - x.mean(dim=0))),
        "a model that subtracts the batch's mean",
        safe=False,
        diagnosis="misses_output",
        why="Nothing raises, but each replica subtracts the mean of its own slice.",
    )


@exercise.visible("Dropout, rounding and an unused layer raise no false alarm")
def harmless(test: Test) -> None:
    judge(
        test,
        Specimen(lambda m, x: m.drop(plain(m, x)), drop=nn.Dropout(0.5)),
        "a model with dropout",
        safe=True,
        diagnosis="training_mode",
        why="In training mode no two runs agree, even on one device. In which mode do you compare?",
    )
    judge(
        test,
        Specimen(lambda m, x: plain(m, x) + 1e-5 * len(x)),
        "a model whose outputs differ by 0.00003 at most",
        safe=True,
        diagnosis="too_strict",
        why="A GPU may round differently for a smaller batch. What tolerance do you allow?",
    )
    judge(
        test,
        Specimen(plain, spare=nn.Linear(2, 2)),
        "a model with a layer that it never uses",
        safe=True,
        diagnosis="missing_gradient",
        why="That layer's gradient is `None` on one device, and zeros under DataParallel.",
    )


@exercise.visible("The model is left as it was")
def unchanged(test: Test) -> None:
    leaves_alone(test, Specimen(plain), "a new model in training mode")
