"""Tables as spreadsheets and LMSs save them, and as they can safely be given one."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from torchclinic.course.text import decode
from torchclinic.errors import InputError

MAX_BYTES = 50_000_000
Cells = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    encoding: str = "utf-8"
    quote_all: bool = False

    def write(self, rows: Iterable[Sequence[object]]) -> bytes:
        quoting: Any = csv.QUOTE_ALL if self.quote_all else csv.QUOTE_MINIMAL
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.separator, quoting=quoting).writerows(rows)
        return buffer.getvalue().encode(self.encoding, errors="replace")


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table.")
    return data


def is_workbook(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def separator_of(sample: str, among: str = ",;\t") -> str:
    from clevercsv import Detector

    found = Detector().detect(sample, list(among))
    return (found and found.delimiter) or ","  # a single column has none


def read_csv(
    data: bytes, heading: str, code_page: str | None = None
) -> tuple[list[Cells], Dialect]:
    """`heading` is a pattern for the header's line, which alone is sure to show the separator."""
    text, encoding = decode(data, code_page)
    if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):  # written back with a mark
        encoding = "utf-8-sig" if encoding.startswith("utf-8") else "utf-16"
    text = re.sub(r"\r*\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a").replace("\0", ""))
    header = re.search(rf"(?im)^.*({heading}).*$", text[:1_000_000])
    separator = separator_of(header[0] if header else text[:5000])
    csv.field_size_limit(MAX_BYTES)
    return list(csv.reader(io.StringIO(text), delimiter=separator)), Dialect(separator, encoding)


def read_tables(path: Path, heading: str) -> list[list[Cells]]:
    """Each tab of a workbook, or a CSV file's one table."""
    if not is_workbook(data := read_bytes(path)):
        return [read_csv(data, heading)[0]]
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        tabs = [
            book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in book.sheet_names
        ]
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook that can be read: {error}.") from None
    return [[[str(cell) for cell in row] for row in tab] for tab in tabs]


def number_in(cell: str) -> float | None:
    """With a decimal point or comma, and nothing else."""
    found = re.fullmatch(
        r"(?i)-?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d\d?)?", normalize("NFKC", cell).strip()
    )
    return float(found[0].replace(",", ".")) if found else None


def as_text(value: object) -> object:
    """In CSV, a spreadsheet takes text that starts like a formula for one, quoted or not."""
    if not isinstance(value, str):
        return value
    text = value.replace("\0", "")
    is_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
