"""What makes a course folder a git repository that lasts."""

import json
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from torchclinic.course.data.folder import Course
from torchclinic.course.files import Files, replace_file
from torchclinic.course.git import git
from torchclinic.course.lessons.front_pages import Links

BASE = ".lessons-as-taken.zip"  # the common ancestor for the next `clinic update`
WORKFLOW = ".github/workflows/lessons.yml"
_IGNORED = ["/.clinic/", "/gradebook.db*", "/reports/", "/exchange/", "/published/", "/.venv/"]
_IGNORED += ["/*.csv", "/*.xls*", "/*.zip", f"!/{BASE}", "__pycache__/", ".ipynb_checkpoints/"]


def written_files(files: Files) -> Files:
    """Without the notebooks that are built from a text."""
    built = {f"{name.removesuffix('.py')}.ipynb" for name in files if name.endswith(".py")}
    lessons = {name.partition("/")[0] for name in files if name.endswith("/support/__init__.py")}
    return {n: d for n, d in files.items() if n not in built or n.partition("/")[0] not in lessons}


def equip(course: Course) -> None:
    """Add what is missing, and change nothing that is there."""
    root, directory = course.root, course.directory
    students = directory.submitted_directory, directory.autograded_directory
    wanted = [*(f"/{name}/" for name in (*students, directory.feedback_directory)), *_IGNORED]
    ignore = root / ".gitignore"
    lines = ignore.read_bytes().splitlines() if ignore.exists() else []
    if missing := [line.encode() for line in wanted if line.encode() not in lines]:
        heading = b"# Students' work and marks, downloads that hold them, and the course's secret."
        replace_file(ignore, b"\n".join([*lines, heading, *missing, b""]))
    workflow = Path(__file__).with_name("course_workflow.yml").read_bytes()
    for name, data in {WORKFLOW: workflow, "requirements.txt": _requirement().encode()}.items():
        if not (root / name).exists():
            replace_file(root / name, data)


def _requirement() -> str:
    """This very Torch Clinic, by an address that another machine can reach if it has one."""
    origin = json.loads(distribution("torchclinic").read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    folder = Path(url2pathname(urlsplit(url).path))
    if url.startswith("file:") and (folder / ".git").exists():
        remote = git("remote", "get-url", "origin", cwd=folder).stdout.strip()
        if remote.startswith(("https:", "git@")):
            url = Links(remote).address
            commit = git("merge-base", "HEAD", "origin/HEAD", cwd=folder).stdout.strip() or "HEAD"
    address = f"git+{url}@{commit}" if commit else url or "git+https://GIVE-ITS-ADDRESS"
    return (
        "# What the workflow installs. The runner must be able to reach this address.\n"
        f"torchclinic @ {address}\n"
    )
