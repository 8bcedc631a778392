"""An instructor's week in a scratch course: from an LMS download to a file for its upload."""

import copy
import csv
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
from sample_class import ROOT, sample_notebook

from torchclinic.course.lessons.bank import with_answers

LESSON = "04_state_dict_prefixes"
MARKER = ".made-by-the-demo"
# Model-written answers of falling quality, for trying out the marking.
EXPLANATIONS = [
    "The file is sound. The script saved the DDP wrapper, which holds the network in an attribute "
    "called `module`, and a key is a path of attributes. `replace` also cut that text out of "
    "`feature_module.weight`, so two keys matched nothing. `strict=False` then *skipped* them, and "
    "that layer is still random. Take the prefix off the start only, and load strictly. In the "
    "training script, save `ddp.module.state_dict()`.",
    "`module.` comes from the wrapper used on the cluster. With `strict=False` the number of keys "
    "loaded is $k<n$, so some weights stay **random**:\n\n$$n - k = 2$$\n\nUse `removeprefix`.",
    "The GPU adds `module.` to the names. `strict=False` loads the weights approximately, which "
    "costs some accuracy. I would train for a few more epochs.",
]
MARKING = [
    ["5", "Complete."],
    ["3", "Why did `replace` spoil two keys?"],
    ["1", "The wrapper adds the prefix, and nothing is loaded approximately."],
]


def sample_class() -> dict[str, dict[str, str]]:
    """Files by student. The students are named for what is in their work."""

    def work(seed: int, right: float = 0.6, wrong: float = 0.3) -> nbformat.NotebookNode:
        written = {"explain": EXPLANATIONS[seed % len(EXPLANATIONS)]} if right else {}
        return with_answers(sample_notebook(LESSON, seed, right, wrong), written)

    duplicated, stripped, crashing = work(4), work(5), work(6, right=1)
    duplicated.cells += copy.deepcopy(duplicated.cells[-12:])
    for cell in stripped.cells:
        cell.metadata = {}
    crashing.cells.insert(5, nbformat.v4.new_code_cell("import ctypes; ctypes.string_at(0)"))
    name, text = f"{LESSON}.ipynb", nbformat.v4.writes
    return {
        "Perfect": {name: text(work(0, right=1))},
        "Partial": {name: text(work(1))},
        "Struggling": {name: text(work(2, right=0.2, wrong=0.6))},
        "Untouched": {name: text(work(3, right=0, wrong=0))},
        "Duplicated": {name: text(duplicated)},
        "Stripped": {"Untitled (1).ipynb": text(stripped)},
        "Crashing": {name: text(crashing)},
        "Twice": {name: text(work(7)), "final.ipynb": text(work(8))},
        "Truncated": {name: text(work(9))[:5000]},
        "Absent": {},
    }


def write_download(folder: Path) -> None:
    """A zip as Canvas names its files, and its gradebook, which serves as the roster too."""
    rows = [
        "Student,ID,SIS User ID,SIS Login ID,Section,Lesson 4 (5501)",
        "    Points Possible,,,,,10.00",
    ]
    with zipfile.ZipFile(folder / "submissions.zip", "w") as archive:
        for user, (student, files) in enumerate(sample_class().items(), start=101):
            rows.append(f'"{student}, Sample",{user},,{student.lower()},Demo,')
            for upload, (name, text) in enumerate(files.items()):
                archive.writestr(f"{student.lower()}sample_{user}_{user}{upload}_{name}", text)
    (folder / "canvas.csv").write_text("\n".join(rows) + "\n", encoding="utf-8-sig")


def mark(folder: Path) -> None:
    """Do a marker's part: fill in the sheet, and save it under another name."""
    with (folder / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    for row in rows[4:]:
        row[2:4] = MARKING[EXPLANATIONS.index(row[1])]
    with (folder / "marked.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def clinic(folder: Path, *arguments: str, expect: int = 0) -> None:
    print(f"\n$ clinic {shlex.join(arguments)}", flush=True)
    status = subprocess.run(
        [sys.executable, "-m", "torchclinic", *arguments], cwd=folder
    ).returncode
    if status != expect:
        sys.exit(f"That command exited with status {status}, and {expect} was expected.")


def main(folder: Path) -> None:
    if (folder / MARKER).exists():
        shutil.rmtree(folder)
    clinic(Path.cwd(), "init", str(folder), "--from", str(ROOT))
    (folder / MARKER).touch()
    write_download(folder)
    clinic(folder, "import", LESSON, "submissions.zip", "--roster", "canvas.csv")
    clinic(folder, "grade", expect=1)  # Twice and Truncated need a person
    clinic(folder, "marks", LESSON, "-o", "answers.csv")
    mark(folder)
    clinic(folder, "marks", LESSON, "--read", "marked.csv")
    clinic(folder, "report", LESSON)
    clinic(folder, "feedback")
    clinic(folder, "feedback", LESSON, "--zip", "feedback.zip")
    clinic(folder, "export", LESSON, "-o", "marks.csv")
    clinic(folder, "export", LESSON, "--into", "canvas.csv", "-o", "upload.csv", expect=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
