import subprocess
import sys

from torchclinic.course.files import write_files
from torchclinic.course.grading.bytecode import bytecode_of

SOURCES = {
    "support/__init__.py": b"def where(): return where.__code__.co_filename\nprint(where())",
    "support/broken.py": b"def",
    "support/data.json": b"{}",
}


def imported(folder):
    command = [sys.executable, "-Bv", "-c", "import support"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return ran.stdout.strip(), f"matches {folder}/support/__init__.py" in ran.stderr


def test_python_uses_the_bytecode_until_the_source_changes(tmp_path):
    compiled = bytecode_of(SOURCES)
    assert len(compiled) == 1
    write_files(tmp_path, SOURCES | compiled)
    assert imported(tmp_path) == (f"{tmp_path}/support/__init__.py", True)
    (tmp_path / "support/__init__.py").write_text("print('edited')")
    assert imported(tmp_path) == ("edited", False)
