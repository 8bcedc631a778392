"""How long each source notebook takes under nbval, demonstrations and hidden tests included."""

import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    print("| Lesson | Wall s |\n|---|---|")
    for path in sorted(ROOT.glob("solutions/*/*.ipynb")):
        started = time.perf_counter()
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--nbval",
            "--nbval-current-env",
            "-q",
            str(path),
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"| {path.stem} | {time.perf_counter() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
