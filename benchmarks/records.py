"""`import`, `export` and `report` on a whole course, with one lesson's work not graded yet.

python benchmarks/records.py STUDENTS [CHECKOUT ...]

Each other checkout runs its own code on its own lessons, in turn with this one.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLINIC = [sys.executable, "-m", "torchclinic"]

LESSON = "04_state_dict_prefixes"
ROUNDS = 3
COMMANDS = {
    "import": ["import", LESSON, "download.zip", "--roster", "roster.csv"],
    "export": ["export", "-o", "marks.csv"],
    "report": ["report"],
}


def make_course(folder: Path, checkout: Path, students: int) -> None:
    for part in ("solutions", "notebooks"):
        shutil.copytree(checkout / part, folder / part)
    shutil.copy(checkout / "nbgrader_config.py", folder)
    notebook = (folder / "notebooks" / LESSON / f"{LESSON}.ipynb").read_text()
    roster = ["Student ID,First name,Last name,Canvas ID"]
    with zipfile.ZipFile(folder / "download.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for n in range(1, students + 1):
            roster.append(f"s{n},Sample,Number{n},{n}")
            name = f"number{n}sample_{n}_{10**6 + n}_{LESSON}.ipynb"
            archive.writestr(name, notebook.replace("raise NotImplementedError()", f"return {n}"))
    (folder / "roster.csv").write_text("\n".join(roster))


def timed(arguments: list[str], folder: Path, checkout: Path) -> tuple[float, float]:
    """Wall seconds and peak megabytes."""
    started = time.perf_counter()
    variables = os.environ | {"PYTHONPATH": str(checkout / "autograder")}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*CLINIC, *arguments], cwd=folder, env=variables, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed in {checkout}.")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main(students: int, checkouts: list[Path]) -> None:
    runs = {(checkout, name): [] for checkout in checkouts for name in COMMANDS}
    for checkout in checkouts * ROUNDS:
        with tempfile.TemporaryDirectory(prefix="clinic-bench-") as name:
            make_course(Path(name), checkout, students)
            timed(["release"], Path(name), checkout)
            for command, arguments in COMMANDS.items():
                runs[checkout, command].append(timed(arguments, Path(name), checkout))
    print(f"| {students} students, median of {ROUNDS} | Command | s | MB |\n|---|---|---|---|")
    for (checkout, command), figures in runs.items():
        seconds, megabytes = map(statistics.median, zip(*figures, strict=True))
        print(f"| {checkout.name} | {command} | {seconds:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]), [ROOT, *(Path(path).resolve() for path in sys.argv[2:])])
