"""Start a kernel in a scratch folder, and leave nothing of it behind."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager, NoSuchKernel
from jupyter_client.manager import KernelManager

from torchclinic.errors import Unavailable
from torchclinic.files import write_files
from torchclinic.kernels.job import Job

START_SECONDS = 120


@dataclass(frozen=True)
class Kernel:
    manager: KernelManager
    client: BlockingKernelClient
    process: psutil.Process

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def exit_status(self) -> int | None:
        """None while it lives; minus the signal's number if one killed it."""
        return self.manager.provisioner.process.poll()  # type: ignore[union-attr]


@contextmanager
def running_kernel(job: Job) -> Iterator[Kernel]:
    with tempfile.TemporaryDirectory(prefix="clinic-", ignore_cleanup_errors=True) as name:
        root = Path(name)
        write_files(root / "work", job.files)
        manager = _manager(job.kernel_name, root)
        try:
            manager.start_kernel(
                cwd=str(root / "work"),
                env=_environment(root),
                extra_arguments=[] if job.kernel_name else ["--HistoryManager.enabled=False"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        except (NoSuchKernel, OSError) as error:
            raise Unavailable(f"The notebook's kernel could not be started: {error}.") from error
        process = psutil.Process(manager.provisioner.pid)  # type: ignore[union-attr]
        kernel = Kernel(manager, manager.client(), process)
        try:
            kernel.client.start_channels(hb=False)
            try:
                kernel.client.wait_for_ready(timeout=START_SECONDS)
            except RuntimeError as error:
                raise Unavailable(f"The notebook's kernel did not start: {error}.") from error
            yield kernel
        finally:
            kernel.client.stop_channels()
            for child in kernel.processes()[1:]:
                with suppress(psutil.Error):
                    child.kill()
            manager.shutdown_kernel(now=True)


def _manager(kernel_name: str, root: Path) -> KernelManager:
    # With no folders to search, "python3" is this interpreter, whatever else is installed.
    specs = KernelSpecManager() if kernel_name else KernelSpecManager(kernel_dirs=[])
    manager = KernelManager(
        kernel_name=kernel_name or NATIVE_KERNEL_NAME,
        kernel_spec_manager=specs,
        connection_file=str(root / "kernel.json"),
    )
    if os.name == "posix":
        manager.transport, manager.ip = "ipc", str(root / "socket")
    return manager


def _environment(root: Path) -> dict[str, str]:
    (root / "tmp").mkdir()
    return {
        "OMP_NUM_THREADS": "1",  # submissions run side by side
        **os.environ,
        "NBGRADER_EXECUTION": "autograde",
        "PIP_NO_INDEX": "1",  # a scratch cell must not change the grader's packages
        "IPYTHONDIR": str(root / "ipython"),  # nor the instructor's start-up files a mark
        "TMPDIR": str(root / "tmp"),
    }
