"""Run searches under real Ray Tune, in a child process that keeps to this computer.

By its defaults Ray listens on every network interface and asks cloud metadata addresses where it
is running. It does neither with the environment made here and the arguments in `ray_driver.py`,
so start it through `tune_searches` alone.
"""

import importlib.util
import json
import os
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from support.fixtures import Config
from support.search import Run, Trial
from torchclinic.errors import InputError, Unavailable

DRIVER = Path(__file__).resolve().with_name("ray_driver.py")
NEEDED = ("ray", "pandas", "pyarrow", "fsspec")  # the last three come with the `tune` extra
SECONDS = 600
GO_ON = "No mark depends on this section, so you can go on to the next."
NO_RAY = (
    'Ray Tune is not installed. To run this section, install it with `pip install "ray[tune]"` '
    f"and run this cell again.\n{GO_ON}"
)
GRADING = "Ray is not started while a notebook is being marked or validated."


def tune_searches(trials: Sequence[Trial], **searches: Sequence[Config]) -> dict[str, list[Run]]:
    """Run each search, a config for each trial, under ASHA, and return what Ray reported.

    Without Ray, or in grading, say so and return an empty dict.
    """
    for name, configs in searches.items():
        if len(configs) != len(trials):
            raise InputError(
                f"The search {name} has {len(configs)} configs for {len(trials)} trials. "
                "Give it one config for each trial."
            )
    if "NBGRADER_EXECUTION" in os.environ:
        print(GRADING)
        return {}
    if not all(map(importlib.util.find_spec, NEEDED)):
        print(NO_RAY)
        return {}
    print(f"Starting Ray Tune for {len(trials) * len(searches)} trials...", flush=True)
    with tempfile.TemporaryDirectory(dir=_short_folder(), ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        # Ray looks for a cloud only when this file is missing from the home folder.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        (home / "searches.json").write_text(json.dumps(searches))
        _run_driver(home)
        reports = json.loads((home / "reports.json").read_text())
    return {
        name: [
            Run(trial, row["built"] and tuple(row["built"]), row["losses"], row["error"])
            for trial, row in zip(trials, rows, strict=True)
        ]
        for name, rows in reports.items()
    }


def _short_folder() -> str:
    """Ray's sockets lie 70 characters deep, and a socket's path may have about 100."""
    folder = tempfile.gettempdir()
    return "/tmp" if os.name == "posix" and len(folder) > 15 else folder


def _environment(home: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    # The user's own settings for Ray could name a cluster, and a proxy is another computer.
    kept = {
        name: value
        for name, value in inherited.items()
        if not name.upper().startswith(("RAY_", "TUNE_")) and not name.upper().endswith("_PROXY")
    }
    paths = [str(DRIVER.parents[1]), inherited.get("PYTHONPATH", "")]
    return kept | {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "HOME": str(home),
        "USERPROFILE": str(home),  # the home folder on Windows
        "RAY_TMPDIR": str(home),
        "PYTHONUSERBASE": site.getuserbase(),  # or `pip install --user` would move with HOME
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "RAY_worker_niceness": "0",  # or a busy computer would starve the trials
        "OMP_NUM_THREADS": "1",
    }


def _run_driver(home: Path) -> None:
    """However this ends, an interrupt included, it leaves none of Ray's processes running."""
    log = home / "driver.log"
    with log.open("wb") as output:
        driver = psutil.Popen(
            [sys.executable, "-P", str(DRIVER)],
            cwd=home,
            env=_environment(home, os.environ),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    family: set[psutil.Process] = {driver}
    deadline = time.monotonic() + SECONDS
    try:
        while driver.poll() is None:
            if time.monotonic() > deadline:
                raise Unavailable(f"Ray Tune did not finish within {SECONDS} seconds. {GO_ON}")
            with suppress(psutil.Error):
                family.update(driver.children(recursive=True))
            time.sleep(0.2)
    finally:
        with suppress(psutil.Error):
            family.update(driver.children(recursive=True))
        if sys.platform != "win32":  # the driver's own group holds any that we did not see start
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(driver.pid, signal.SIGKILL)
        for process in family:  # Ray's workers have groups of their own
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(family, timeout=1)
    if not (home / "reports.json").exists():
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-8:])
        raise Unavailable(f"Ray Tune could not run here. {GO_ON} Its last words were:\n{ending}")
