"""Carry a student's answers and own cells into a corrected notebook."""

import copy

import nbformat

from torchclinic.course.data.limits import Unreadable
from torchclinic.course.data.template import Template, essence
from torchclinic.course.grading.matching import likeness
from torchclinic.course.grading.notebook_file import read_notebook
from torchclinic.course.grading.rebuild import rebuild

_NEW_CELL = {
    "code": nbformat.v4.new_code_cell,
    "markdown": nbformat.v4.new_markdown_cell,
    "raw": nbformat.v4.new_raw_cell,
}


def carried_into(corrected: bytes, worked: bytes, name: str) -> bytes | None:
    """None if the work holds the correction already. Raises `Unreadable` if it is not this one."""
    read_notebook(corrected, name)
    template = Template(name, nbformat.reads(corrected.decode(), as_version=4))
    old = read_notebook(worked, name)
    if template.is_lesson and not likeness(template, old):
        raise Unreadable(f"{name} is some other notebook.")
    rebuilt, cells = rebuild(template, old), []
    for part in rebuilt.parts:
        if part.index is not None:
            cell = copy.deepcopy(template.cells[part.index])
        elif part.students:
            cell = _NEW_CELL[part.cell_type]()
        else:
            continue
        # What the grader would only guess to be an answer stays in the cell where it was written.
        if part.students and part.index not in rebuilt.unplaced:
            if part.cell_type != cell.cell_type:
                cell = _NEW_CELL[part.cell_type]()
            cell.source = part.source
            cell.update({"attachments": part.attachments} if part.attachments else {})
        cells.append(cell)
    if _texts(cells) == _texts(old.cells):
        return None
    template.notebook.cells = cells
    return nbformat.writes(template.notebook).encode() + b"\n"


def _texts(cells: list[nbformat.NotebookNode]) -> list[str]:
    return list(filter(None, (essence(cell.source) for cell in cells)))
