"""JupyterLab on loopback, driven through the system's Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import ROOT, environment

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# No name resolves, so neither the browser nor a page can reach beyond this machine.
OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 90_000


@pytest.fixture(scope="session")
def browser():
    found = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    assert found, "Install Chromium, or name it in the variable CHROMIUM."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=OFFLINE)


@pytest.fixture(scope="session")
def photograph():
    folder = ROOT / "screenshots"
    folder.mkdir(exist_ok=True)
    return lambda target, name, **options: target.screenshot(path=folder / f"{name}.png", **options)


@pytest.fixture(scope="session")
def serve(browser, tmp_path_factory):
    """Runs a command that starts JupyterLab, and gives a page that is logged in to it."""

    @contextmanager
    def serving(command, cwd):
        home, token = tmp_path_factory.mktemp("jupyter"), secrets.token_hex(16)
        settings = {
            "ServerApp": {"allow_root": True, "open_browser": False, "port": 0},
            "LabApp": {
                "open_browser": False,
                "expose_app_in_browser": True,
                "news_url": None,
                "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
                "extension_manager": "readonly",
            },
        }
        (home / "jupyter_server_config.json").write_text(json.dumps(settings))
        (home / "jupyter_lab_config.json").write_text(json.dumps(settings))
        quiet = home / "lab/user-settings/@jupyterlab/apputils-extension"
        quiet.mkdir(parents=True)
        (quiet / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        variables = environment(
            JUPYTER_CONFIG_DIR=str(home), JUPYTER_RUNTIME_DIR=str(home), JUPYTER_TOKEN=token
        )
        with (home / "log").open("w") as log:
            server = subprocess.Popen(
                [sys.executable, "-m", *command], cwd=cwd, env=variables, stdout=log, stderr=log
            )
        try:
            address = _address(server, home)
            context = browser.new_context(
                base_url=address, viewport={"width": 1280, "height": 1000}
            )
            context.set_default_timeout(PATIENCE_MS)
            page = context.new_page()
            page.goto(f"/?token={token}")
            yield page
            context.close()
        finally:
            server.terminate()
            server.wait()

    return serving


def _address(server, home: Path):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        for path in home.glob("jpserver-*.json"):
            if path.read_text().rstrip().endswith("}"):
                return f"http://127.0.0.1:{json.loads(path.read_text())['port']}"
        time.sleep(0.1)
    raise AssertionError((home / "log").read_text())
