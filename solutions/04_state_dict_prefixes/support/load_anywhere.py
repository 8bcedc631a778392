"""Exercise 6: open a training checkpoint on any machine."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from support.fixtures import Net, differing, listed, saved_from, values_of
from torchclinic import gpus, views
from torchclinic.checks import Exercise, NotAttempted, Wrong, is_close, require_type

Opener = Callable[[Path], object]
LAYERS = ("encoder", "norm", "feature_module", "head")

exercise = Exercise(
    "load_anywhere",
    "Open a checkpoint on any machine",
    names=("load_anywhere",),
    hints=(
        "The error comes from inside `torch.load`, so moving the tensors afterwards is too late. "
        "Read its message to the end.",
        "The outer dict's keys are `epoch`, `model` and so on. None of them starts with the "
        "prefix. Which dict has the keys that do?",
    ),
)


class Settings:
    """A harmless object, of a class that `torch.load` has no reason to trust."""


@contextmanager
def file_holding(contents: object) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="clinic-") as folder:
        path = Path(folder) / "checkpoint.pt"
        torch.save(contents, path)
        yield path


@contextmanager
def _training_run(
    where: str, layers: tuple[str, ...], wrapped: bool, extras: Mapping[str, object]
) -> Iterator[tuple[Path, dict[str, Any], dict[str, Any]]]:
    """Yield a file saved on `where`, the plain model's values, and those of the other entries."""
    with tempfile.TemporaryDirectory(prefix="clinic-") as folder:
        path = Path(folder) / "checkpoint.pt"
        with gpus(2, quiet=True):
            model = Net(*layers).to(where)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
            torch.stack([p.square().sum() for p in model.parameters()]).sum().backward()
            optimizer.step()
            others = {"epoch": 12, "optimizer": optimizer.state_dict(), **extras}
            torch.save({"model": saved_from(model, wrapped), **others}, path)
            weights = values_of(model)
            rest = {at: v.tolist() if isinstance(v, Tensor) else v for at, v in _leaves(others)}
        yield path, weights, rest


def _leaves(value: object, at: str = "checkpoint") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list | tuple):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(inner, f"{at}[{key!r}]")
    else:
        yield at, value


def _same(found: object, wanted: object) -> bool:
    if isinstance(found, Tensor):
        return isinstance(wanted, list | float) and is_close(found, wanted)
    return type(found) is type(wanted) and found == wanted


def _open(load: Opener, path: Path, where: str, count: int) -> Mapping[Any, Any]:
    try:
        result = load(path)
    except (RuntimeError, AssertionError) as error:
        if "cuda" not in str(error).lower():
            raise
        raise Wrong(
            "needs_gpu",
            f"A file saved on `{where}` did not open on a machine with {_machine(count)}.",
            "Your code cannot know which devices the file names, or which the machine has. "
            "Which device is always there?",
        ) from error
    kind: Any = Mapping
    return require_type(result, kind, "The result", "the checkpoint's dict")


def _machine(count: int) -> str:
    return ("no GPU", "one GPU", "two GPUs")[count]


def require_opens(
    load: Opener,
    where: str,
    count: int,
    layers: tuple[str, ...] = LAYERS,
    wrapped: bool = True,
    extras: Mapping[str, object] | None = None,
) -> None:
    """Save a checkpoint on the device `where`, and open it on a machine with `count` GPUs."""
    run = _training_run(where, layers, wrapped, extras or {})
    with run as (path, weights, rest), gpus(count, quiet=True):
        result = _open(load, path, where, count)
        found = dict(_leaves(result))
        for at, value in found.items():
            if isinstance(value, Tensor) and value.device.type != "cpu":
                raise Wrong(
                    "not_on_cpu",
                    f"On a machine with {_machine(count)}, `{at}` came back on `{value.device}`.",
                    "That GPU may be full, or somebody else's. `load_state_dict` copies across "
                    "devices, so a checkpoint never needs to be on one.",
                )
        if lost := [at for at in rest if at not in found or not _same(found[at], rest[at])]:
            raise Wrong(
                "changes_rest",
                f"`{lost[0]}` did not come back as it was saved. The result has {listed(result)}.",
                'Resuming needs the whole checkpoint. Only the keys under `"model"` change.',
            )
        _require_plain(result.get("model"), weights)


def _require_plain(state: object, weights: dict[str, Any]) -> None:
    if not isinstance(state, Mapping):
        raise Wrong(
            "no_model",
            f"`checkpoint['model']` came back as `{type(state).__name__}`, not as a state dict.",
            "What did you store there? Remember what a function that works in place returns.",
        )
    if state.keys() != weights.keys():
        strangers = [key for key in state if key not in weights]
        if strangers == [f"module.{key}" for key in weights]:
            diagnosis = "prefix_remains"
            why = (
                "The weights are one level down. Stripping a prefix from the outer dict finds "
                "nothing to strip, and does not say so."
            )
        else:
            diagnosis, why = "mangled_keys", "Only `module.` goes, from keys that start with it."
        needed = {key: torch.tensor(values) for key, values in weights.items()}
        saw = f"`checkpoint['model']` has {listed(strangers or state)}."
        raise Wrong(diagnosis, saw, why, lambda: views.key_match(state, needed))
    if wrong := differing(state, weights):
        raise Wrong("wrong_values", f"The values of {listed(wrong)} are not those that were saved.")


def _opens_without_gpu(load: Opener, where: str) -> bool:
    with _training_run(where, LAYERS, True, {}) as (path, _, _), gpus(0):
        try:
            load(path)
        except Exception:
            return False
    return True


@exercise.core("A checkpoint saved on `cuda:1` opens with no GPU")
def opens(load: Opener) -> None:
    try:
        with _training_run("cuda:1", LAYERS, True, {}) as (path, _, _), gpus(0):
            _open(load, path, "cuda:1", 0)
    except Wrong as failure:
        unmapped = failure.diagnosis == "needs_gpu" and not _opens_without_gpu(load, "cuda:0")
        if unmapped and _opens_without_gpu(load, "cpu"):
            why = "`torch.load` still puts each tensor back on the device that it was saved from."
            raise NotAttempted(failure.saw, why) from failure.__cause__
        raise


@exercise.visible("The model's keys are plain, and the rest is as it was saved")
def contents(load: Opener) -> None:
    require_opens(load, "cuda:1", 0)
