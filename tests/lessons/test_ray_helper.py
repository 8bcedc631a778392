"""Lesson 5's way of starting Ray. A stand-in takes Ray's place: the notebook runs the real one."""

import importlib
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from torchclinic.errors import InputError, Unavailable

LESSON = Path(__file__).parents[2] / "solutions" / "05_shape_mismatch"

# Notes how it was imported and started, and leaves a process running, as a broken Ray might.
STAND_IN = """
import json, os, pathlib, subprocess, sys, time

seen = {"environment": dict(os.environ)}


def init(**arguments):
    stray = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    bootstrap = (pathlib.Path.home() / "ray_bootstrap_config.yaml").read_text()
    seen.update(arguments=arguments, bootstrap=bootstrap, pids=[os.getpid(), stray.pid])
    pathlib.Path(__file__).with_name("seen.json").write_text(json.dumps(seen))
    time.sleep(float(os.environ.get("STAND_IN_SECONDS", 0)))
    if "STAND_IN_ERROR" in os.environ:
        raise OSError(os.environ["STAND_IN_ERROR"])


def shutdown():
    pass
"""


def lesson_modules():
    return [name for name in sys.modules if name.partition(".")[0] == "support"]


@pytest.fixture(scope="module")
def helper():
    """Every lesson's package is called `support`, so this one must not stay imported."""
    with pytest.MonkeyPatch.context() as patch:
        for name in lesson_modules():
            patch.delitem(sys.modules, name)
        patch.syspath_prepend(LESSON)
        yield importlib.import_module("support.ray_tune")
        for name in lesson_modules():
            del sys.modules[name]


@pytest.fixture(autouse=True)
def seen(tmp_path, monkeypatch, helper):
    """The file in which the stand-in notes that it was started."""
    (tmp_path / "ray.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)
    monkeypatch.setattr(helper, "NEEDED", ("json",))
    return tmp_path / "seen.json"


def is_running(pid):
    """A process that has been killed may take a moment to go."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for _ in range(200):
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            time.sleep(0.05)
        return True
    return False


def test_ray_is_started_on_loopback_with_a_scratch_home(helper, seen, monkeypatch, capfd):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    monkeypatch.setenv("https_proxy", "unused")
    before = dict(os.environ)

    helper.tune_searches([])

    start = json.loads(seen.read_text())
    environment, arguments = start["environment"], start["arguments"]
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert not {"RAY_ADDRESS", "https_proxy"} & environment.keys()
    assert start["bootstrap"] == "provider: {type: local}\n"
    assert arguments["include_dashboard"] is False
    assert arguments["_node_ip_address"] == "127.0.0.1"
    assert arguments["address"] == "local"
    assert not Path(environment["HOME"]).exists()
    assert not any(map(is_running, start["pids"]))
    assert dict(os.environ) == before
    assert capfd.readouterr().err == ""


def test_a_failure_is_explained_and_leaves_nothing_running(helper, seen, monkeypatch):
    monkeypatch.setenv("STAND_IN_ERROR", "no room for the object store")
    with pytest.raises(Unavailable, match=r"(?s)No mark depends.*no room for the object store"):
        helper.tune_searches([])
    assert not any(map(is_running, json.loads(seen.read_text())["pids"]))


def test_an_interrupt_leaves_nothing_running(helper, seen, monkeypatch):
    def sleep(seconds):
        if seen.exists() and seen.read_text():
            raise KeyboardInterrupt
        time.sleep(seconds)

    monkeypatch.setenv("STAND_IN_SECONDS", "60")
    monkeypatch.setattr(helper, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
    with pytest.raises(KeyboardInterrupt):
        helper.tune_searches([])
    assert not any(map(is_running, json.loads(seen.read_text())["pids"]))


def test_a_search_that_hangs_is_given_up(helper, monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "60")
    monkeypatch.setattr(helper, "SECONDS", 0)
    with pytest.raises(Unavailable, match="did not finish"):
        helper.tune_searches([])


def test_without_ray_it_says_how_to_install_it(helper, seen, monkeypatch, capsys):
    monkeypatch.setattr(helper, "NEEDED", ("json", "a_package_that_is_not_installed"))
    assert helper.tune_searches([{}], broken=[{}]) == {}
    assert 'pip install "ray[tune]"' in capsys.readouterr().out
    assert not seen.exists()


@pytest.mark.parametrize("stage", ["autograde", "validate"])
def test_grading_never_starts_ray(helper, seen, monkeypatch, capsys, stage):
    monkeypatch.setenv("NBGRADER_EXECUTION", stage)
    assert helper.tune_searches([{}], broken=[{}]) == {}
    assert "not started" in capsys.readouterr().out
    assert not seen.exists()


def test_each_trial_needs_a_config(helper, seen):
    with pytest.raises(InputError, match="1 configs for 2 trials"):
        helper.tune_searches([{}, {}], broken=[{}])
    assert not seen.exists()


def test_the_driver_will_not_run_by_itself(helper, seen, tmp_path):
    environment = os.environ | {"HOME": str(tmp_path)}
    command = [sys.executable, helper.DRIVER]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "tune_searches" in done.stderr
    assert not seen.exists()
