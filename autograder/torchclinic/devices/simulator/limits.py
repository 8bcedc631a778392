"""Parts of CUDA that raise `NotSimulated`, where they would otherwise mislead."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .. import patching
from ..errors import not_simulated
from .labels import CPU, first_gpu, tensors_in

# Without CUDA, many of these would answer 0 or do nothing.
_UNMODELLED = (
    "CUDAGraph",
    "clock_rate",
    "get_memory_info",
    "graph",
    "make_graphed",
    "max_memory",
    "mem_get_info",
    "memory_",
    "power_draw",
    "reset_",
    "temperature",
    "utilization",
)


def refusing(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise not_simulated(what)

    return refuse


def _cpu_only(owner: Any, name: str, what: str) -> patching.Patch:
    original = getattr(owner, name)

    @functools.wraps(original, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if first_gpu(tensors_in([args, list(kwargs.values())])) != CPU:
            raise not_simulated(f"{what} with GPU tensors", "Do it on the CPU.")
        return original(*args, **kwargs)

    return owner, name, call


def patches() -> list[patching.Patch]:
    return [
        *(
            (module, name, refusing(f"{module.__name__}.{name}"))
            for module in (torch.cuda, torch.cuda.memory, torch.accelerator)
            for name, value in vars(module).items()
            if name.startswith(_UNMODELLED) and callable(value)
        ),
        # These read devices in C++, where every tensor is on the CPU.
        _cpu_only(torch.ScriptFunction, "__call__", "TorchScript"),
        _cpu_only(torch.ScriptMethod, "__call__", "TorchScript"),
        _cpu_only(torch.jit, "trace", "Tracing"),
        _cpu_only(torch.export, "export", "Exporting"),
        # Whatever else needs CUDA starts it first, from Python or from C++.
        *patching.private(start_cuda=refusing("This use of CUDA")),
    ]
