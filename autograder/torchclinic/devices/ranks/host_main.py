"""The program of a host: a process that imports torch once, and then runs ranks on request.

Each line on standard input names a job's folder, and the ranks to run. A "forking" host forks a
process for each rank. A "reused" host is itself one rank of job after job, and a "single" host is
one rank of one job. A host ends with the process that started it, even if that process is killed.
"""

import builtins
import contextlib
import ctypes
import gc
import json
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import psutil
import torch

from torchclinic import torch_internals
from torchclinic.devices.process_activity import descendants, with_descendants
from torchclinic.devices.ranks import job as files
from torchclinic.devices.ranks.collectives import intercept_collectives
from torchclinic.devices.ranks.job import file_of
from torchclinic.devices.ranks.rank import Rank

_SET_CHILD_SUBREAPER = 36  # an option of Linux's `prctl`


def serve(kind: str, caller_id: int) -> NoReturn:
    try:
        caller = psutil.Process(caller_id)
        if kind != "single":
            warm_up()
        for folder, ranks in _requests():
            if kind == "forking":
                _fork_ranks(folder, ranks, caller)
            elif not _be_rank(folder, ranks[0], caller) or kind == "single":
                break
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # A normal exit shuts torch down, which takes longer than most jobs do.


def warm_up() -> None:
    """Do the slow things that every job would otherwise repeat. This starts no thread."""
    files.unpack(files.pack(torch.optim.SGD([torch.zeros(1)]).state_dict()))
    intercept_collectives()
    gc.freeze()  # A collection would make each forked rank copy all of the host's memory.


def _requests() -> Iterator[tuple[Path, list[int]]]:
    with open(os.dup(0), "rb") as requests:
        # A worker that calls `input()` must get an error, and must not wait for the next request.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        for line in requests:
            folder, ranks = json.loads(line)
            yield Path(folder), ranks


def _fork_ranks(folder: Path, ranks: list[int], caller: psutil.Process) -> None:
    host, running = psutil.Process(), {}
    # A rank that crashes cannot end its own children, so this process adopts and ends them.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for rank in ranks:
        if (child := os.fork()) == 0:
            try:
                with _ending_with(host, folder):
                    _run_rank(folder, rank)
                    os._exit(0)
            finally:
                os._exit(1)
        running[child] = rank
    while running:
        child, status = os.waitpid(-1, os.WNOHANG)
        if child in running:
            exit_file = file_of(folder, running.pop(child), files.EXIT)
            _kill(set(descendants(host.pid)) - set(with_descendants(*running)))
            with contextlib.suppress(OSError):  # The caller may have removed the folder.
                files.write(exit_file, os.waitstatus_to_exitcode(status))
        elif not _is_alive(caller):
            _abandon(folder)
        else:
            time.sleep(0.01)


def _be_rank(folder: Path, rank: int, caller: psutil.Process) -> bool:
    """Run one job in this process. Return whether the process is fit to run another."""
    modules, before = set(sys.modules), _shared_state()
    with _ending_with(caller, folder):
        has_left_processes = _run_rank(folder, rank)
    # Forget the user's modules, so that the next job imports their latest text afresh.
    libraries = {name.partition(".")[0] for name in modules} | sys.stdlib_module_names
    for name in set(sys.modules) - modules:
        is_installed = "-packages" in str(getattr(sys.modules[name], "__file__", ""))
        if not is_installed and name.partition(".")[0] not in libraries:
            del sys.modules[name]
    gc.collect()  # A wrapper that is left in a reference cycle keeps its group's sockets open.
    after = _shared_state()
    is_clean = not has_left_processes and all(after.get(k) == v for k, v in before.items())
    if is_clean:
        files.write(file_of(folder, rank, files.EXIT), 0)
    return is_clean


def _run_rank(folder: Path, rank: int) -> bool:
    """Run a rank, and end the processes that its worker has left. Return whether there were any."""
    earlier = set(descendants(os.getpid()))
    try:
        Rank(folder, rank).run()
    finally:
        _kill(left := set(descendants(os.getpid())) - earlier)
    return bool(left)


def _kill(pids: Iterable[int]) -> None:
    killed = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            (process := psutil.Process(pid)).kill()
            killed.append(process)
    psutil.wait_procs(killed, timeout=5)


def _shared_state() -> dict[object, Any]:
    """Return the settings, hooks and functions that one job could change for the next job."""
    nn, optim = torch.nn, torch.optim
    owners = [builtins, torch, torch.Tensor, torch.distributed, nn, nn.functional, nn.Module, optim]
    owners += [nn.parallel.DistributedDataParallel, torch.utils.data]
    return {
        **{(id(owner), name): id(value) for owner in owners for name, value in vars(owner).items()},
        "variables": dict(os.environ),
        "threads": (threading.active_count(), torch.get_num_threads()),
        "hooks": [list(table) for table in torch_internals.hook_tables([])],
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "gradients": (torch.is_grad_enabled(), torch.is_anomaly_enabled()),
        "arithmetic": (torch.is_autocast_enabled("cpu"), torch.get_deterministic_debug_mode()),
    }


@contextlib.contextmanager
def _ending_with(parent: psutil.Process, folder: Path) -> Iterator[None]:
    """End this process if `parent` ends during the block."""
    is_over = threading.Event()

    def watch() -> None:
        while _is_alive(parent):
            if is_over.wait(0.2):
                return
        _abandon(folder)

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _abandon(folder: Path) -> NoReturn:
    """Nobody waits for this job any more. End this process and all that it has started."""
    _kill(descendants(os.getpid()))
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller decides what an interrupt ends.
    serve(sys.argv[1], int(sys.argv[2]))
