"""Stand-ins for `torch.cuda` and `torch.accelerator`. Work is done as soon as it is asked for."""

import contextlib
import types
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .. import patching
from ..errors import not_simulated
from . import labels
from .labels import CPU, gpu_index

_TENSOR_TYPES = [
    f"{kind}Tensor"
    for kind in (
        "BFloat16",
        "Bool",
        "Byte",
        "Char",
        "Double",
        "Float",
        "Half",
        "Int",
        "Long",
        "Short",
    )
]
# Many of these would answer 0 or do nothing, rather than fail, on a machine without CUDA.
_UNMODELLED = ("memory_", "max_memory", "mem_get_info", "get_memory_info", "CUDAGraph", "graph")


def _nothing(*args: Any, **kwargs: Any) -> None:
    """There is no queue to wait for, and no cache to empty."""


def _refusing(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise not_simulated(what)

    return refuse


class Event:
    __init__ = record = wait = synchronize = _nothing
    elapsed_time = _refusing("Timing a GPU")

    def query(self) -> bool:
        return True


class Stream(contextlib.nullcontext[None]):
    def __init__(self, device: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.device = torch.device("cuda", gpu_index(device))

    wait_stream = wait_event = synchronize = _nothing

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False


class _DeviceScope:
    def __init__(self, device: Any) -> None:
        stays = device is None or (type(device) is int and device < 0)
        self.idx = CPU if stays else gpu_index(device)

    def __enter__(self) -> None:
        self.previous = labels.thread.current
        if self.idx != CPU:
            labels.thread.current = self.idx

    def __exit__(self, *exception: object) -> None:
        labels.thread.current = self.previous


class _TensorType(type):
    """The kind of `torch.cuda.FloatTensor` and its siblings."""

    on_cpu: Any

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        return labels.move(cls.on_cpu(*args), gpu_index(device))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.on_cpu) and labels.where(value) != CPU


def _tensor_type(name: str) -> _TensorType:
    on_cpu = getattr(torch, name)
    members = {"__module__": "torch.cuda", "on_cpu": on_cpu, "dtype": on_cpu.dtype, "is_cuda": True}
    return _TensorType(name, (), members)


_tensor_types = {name: _tensor_type(name) for name in _TENSOR_TYPES}
_set_default_tensor_type = torch.set_default_tensor_type


def _default_tensor_type(kind: Any) -> None:
    if isinstance(kind, _TensorType) or ".cuda." in str(kind):
        raise not_simulated("A default tensor type on CUDA", "Use torch.set_default_device.")
    _set_default_tensor_type(kind)


def _properties(device: Any = None) -> Any:
    gpu_index(device)
    return types.SimpleNamespace(
        name="Simulated GPU", total_memory=16 << 30, multi_processor_count=1, major=8, minor=0
    )


def _set_device(device: Any) -> None:
    _DeviceScope(device).__enter__()


def _unmodelled(module: Any) -> list[patching.Patch]:
    return [
        (module, name, _refusing(f"{module.__name__}.{name}"))
        for name, value in vars(module).items()
        if name.startswith(_UNMODELLED) and callable(value)
    ]


def patches() -> list[patching.Patch]:
    shared = {
        "is_available": lambda: True,
        "device_count": lambda: labels.machine.count,
        "current_stream": Stream,
        "set_stream": _nothing,
        "synchronize": _nothing,
        "empty_cache": _nothing,
        "reset_peak_memory_stats": _nothing,
    }
    return [
        *patching.public(
            torch.cuda,
            **shared,
            **_tensor_types,
            init=_nothing,
            current_device=lambda: labels.thread.current,
            set_device=_set_device,
            device=_DeviceScope,
            device_of=lambda tensor: _DeviceScope(labels.where(tensor)),
            get_device_properties=_properties,
            is_bf16_supported=lambda including_emulation=True: True,
            is_current_stream_capturing=lambda: False,
            Event=Event,
            Stream=Stream,
            default_stream=Stream,
            stream=contextlib.nullcontext,
        ),
        *patching.public(
            torch.accelerator,
            **shared,
            current_accelerator=lambda check_available=False: torch.device("cuda"),
            current_device_index=lambda: labels.thread.current,
            set_device_index=_set_device,
            device_index=_DeviceScope,
        ),
        *_unmodelled(torch.cuda),
        *_unmodelled(torch.cuda.memory),
        *_unmodelled(torch.accelerator),
        # Whatever else needs CUDA starts it first, from Python or from C++.
        *patching.private(start_cuda=_refusing("This use of CUDA")),
        *patching.public(torch, set_default_tensor_type=_default_tensor_type),
        *patching.public(torch.backends.cudnn, is_acceptable=lambda tensor: False),
        *patching.public(torch.Tensor, record_stream=_nothing),
    ]
