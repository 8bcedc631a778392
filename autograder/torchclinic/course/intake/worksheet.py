"""Moodle's grading worksheet, which is known by its shape, since its headings are translated."""

import re
from dataclasses import dataclass

from torchclinic.course.intake.names import words
from torchclinic.course.sheets import Cells, number_in

GROUP_HEADINGS = "group groupname team gruppe groupe grupo gruppo groep"
IDENTIFIER = re.compile(r"([^\d,;\t]+)(\d+)")  # `Participant 7`, `Teilnehmer/in7`
_TIME = re.compile(r"-?|.*\d[:.]\d\d.*")


@dataclass(frozen=True)
class Worksheet:
    """The places of its columns."""

    grade: int
    maximum: float
    changeable: int
    named: dict[int, str]  # with the headings that a roster would give them


def worksheet_in(header: Cells, rows: list[Cells]) -> Worksheet | None:
    """After the grade come its maximum, then whether it can be changed, and two times."""
    rows = [row for row in rows if IDENTIFIER.fullmatch(row[0].strip())]
    if not rows or IDENTIFIER.fullmatch(header[0].strip()):
        return None
    columns = [{"".join(row[n : n + 1]).strip() for row in rows} for n in range(len(header))]
    for grade in range(len(header) - 5, 0, -1):
        maximum = number_in(min(columns[grade + 1])) if len(columns[grade + 1]) == 1 else None
        times = [n for n in range(grade + 3, len(header)) if all(map(_TIME.fullmatch, columns[n]))]
        if maximum and len(times) > 1 and all(map(str.isalpha, columns[times[0] - 1])):
            status = grade - 1 - ("".join(words(header[grade - 1])) in GROUP_HEADINGS.split())
            named = {0: "identifier", times[0]: "lastmodifiedsubmission"}
            named |= {1: "fullname"} if status > 1 else {}
            named |= {n: "email" for n in range(2, status) if "@" in "".join(columns[n])}
            return Worksheet(grade, maximum, times[0] - 1, named)
    return None
