"""What the checks share: run an answer, and explain a device error with the lesson's figure."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from support.figure import draw
from support.recording import Run, recording
from torchclinic.checks import NotAttempted, Wrong, diagnose, is_close, require_type
from torchclinic.errors import ClinicError


@contextmanager
def watched(
    model: nn.Module, where: str, is_starter: Callable[[str], bool] = lambda diagnosis: False
) -> Iterator[Run]:
    """Record the block's call of `model`. `where` starts a sentence, such as "On two GPUs"."""
    try:
        with recording(model) as run:
            yield run
    except ClinicError:
        raise
    except Exception as error:
        if error is not run.error or (isinstance(error, NotImplementedError) and not error.args):
            raise
        diagnosis, saw, why = _explain(run, error)
        if is_starter(diagnosis):
            raise NotAttempted(f"{where}, {saw}", why, picture(run)) from error
        raise Wrong(diagnosis, f"{where}, {saw}", why, picture(run)) from error


def picture(run: Run) -> Callable[[], Any] | None:
    """The figure, if there are replicas or a stray tensor to see in it."""
    worth_it = run.replicated or any(lane.stray for lane in run.lanes)
    return partial(draw, run) if worth_it else None


def _explain(run: Run, error: Exception) -> tuple[str, str, str]:
    lane = run.failed
    if lane is None and run.lanes:
        return (
            "cannot_gather",
            "every replica finished, but DataParallel could not join their outputs.",
            "It joins GPU tensors along dimension 0, also inside tuples, lists and dicts. It "
            "cannot join Python numbers, CPU tensors, or shapes that differ in another way. What "
            "does each replica return?",
        )
    if lane is None:
        return type(error).__name__, "DataParallel refused to start.", ""
    who = f"replica {run.lanes.index(lane)}" if run.replicated else "your code"
    if lane.error == "StopIteration" and run.replicated:
        return (
            "empty_parameters",
            f"{who} raised `StopIteration`.",
            "A replica's weights are ordinary tensors, so its `parameters()` is empty and `next` "
            "finds nothing. What else in `forward` can tell you what you wanted to know?",
        )
    if stray := lane.stray:
        met = f"{who} was working on `{lane.device}` and met a tensor on `{stray.device}`."
        if stray.origin == "original" and not run.replicated:
            why = f"That is the model's own `{stray.source}`. What moved it after the caller had?"
            return "fixed_device", met, why
        name = f"`self.{stray.source}`" if stray.source else "That tensor"
        diagnosis, why = {
            "moved": (
                "fixed_device",
                f"It was sent there by `{stray.source}`. That line names a device that was chosen "
                "without looking at where this call is running.",
            ),
            "made": (
                "made_elsewhere",
                f"It was made by `{stray.source}`. A new tensor is on the CPU unless you name a "
                "device, and a name is right only if it comes from this call.",
            ),
            "attribute": (
                "left_behind",
                f"{name} is not registered with the module, so `.to()` does not move it and "
                "DataParallel does not copy it. It stays where it was first put.",
            ),
            "original": (
                "uses_original",
                f"That is `{stray.source}` of the original model, not the replica's copy. "
                "Something that was stored earlier still points at the original. Which `self` "
                "does it hold?",
            ),
        }[stray.origin]
        return diagnosis, met, why
    if "dtype" in str(error):
        return (
            "dtype_clash",
            f"{who} mixed two dtypes.",
            "The error names both. Which is the input's, and which the weights'? A dtype that is "
            "written into the code, or stored, goes stale just as a device does.",
        )
    return lane.error, f"{who} raised `{lane.error}`.", ""


def tensor_from(value: object, what: str = "The output") -> Tensor:
    return require_type(value, Tensor, what, "a tensor")


def build(kind: Callable[..., object], name: str, *arguments: object) -> nn.Module:
    shown = ", ".join("..." if isinstance(a, Tensor | nn.Module) else repr(a) for a in arguments)
    with diagnose(Wrong("constructor", f"`{name}({shown})` could not be built.")):
        model = kind(*arguments)
    return require_type(model, nn.Module, f"`{name}({shown})`", "an `nn.Module`")


def weights_of(model: nn.Module, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Tensor]:
    """CPU copies of the named parameters, for working out what the model should give."""
    found = dict(model.named_parameters())
    for name, shape in shapes.items():
        if name not in found or found[name].shape != shape:
            raise Wrong(
                "layers_changed",
                f"The model has no parameter `{name}` of shape {shape}.",
                "Keep the layers, and their names, as they came.",
            )
    return {name: found[name].detach().cpu().clone().requires_grad_() for name in shapes}


def backward(output: Tensor, upstream: Tensor, where: str) -> None:
    failure = Wrong(
        "no_gradient",
        f"{where}, `backward()` could not go back through the result.",
        "`.item()`, `.detach()` and `torch.tensor(...)` keep the numbers and drop the graph.",
    )
    with diagnose(failure):
        output.backward(upstream.to(output))


def same_gradients(model: nn.Module, expected: Mapping[str, Tensor], where: str) -> None:
    """`expected` maps parameters' names to CPU tensors whose `.grad` is the right gradient."""
    found = dict(model.named_parameters())
    for name, reference in expected.items():
        if not is_close(found[name].grad, reference.grad, atol=1e-4):
            raise Wrong(
                "gradient",
                f"{where}, the result is right but the gradient of `{name}` is not what one "
                "device gives.",
                "Is part of the calculation cut off from the graph?",
            )


def difference(found: Tensor, expected: Tensor) -> str:
    """Where two tensors disagree most, as the end of a sentence."""
    if found.shape != expected.shape:
        return f"has shape {tuple(found.shape)}, and should have {tuple(expected.shape)}"
    found, expected = found.detach().cpu().double(), expected.detach().cpu().double()
    worst = (found - expected).abs().nan_to_num(torch.inf).argmax()
    place = tuple(int(index) for index in torch.unravel_index(worst, found.shape))
    return f"has {found[place]:.5g} at {list(place)}, and should have {expected[place]:.5g}"
