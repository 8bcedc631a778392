"""Choose a device, simulate GPUs, and join processes with gloo. Torch loads on first use."""

from .errors import NotSimulated
from .processes import process_group, run_in_processes
from .runner import device, runner_device
from .scopes import gpus
from .selftest import self_test

__all__ = [
    "NotSimulated",
    "device",
    "gpus",
    "process_group",
    "run_in_processes",
    "runner_device",
    "self_test",
]
