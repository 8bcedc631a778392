"""Whatever was handed in, to a well-formed notebook."""

import re
from typing import Any

import nbformat

from . import notebook_json
from .limits import MAX_NOTEBOOK_BYTES, Unreadable, in_words

_CELL_TYPES = {"code": "code", "raw": "raw", "plaintext": "raw"} | dict.fromkeys(
    ("markdown", "heading", "html", "text"), "markdown"
)
_MAX_CELLS = 10_000
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_notebook(data: bytes, name: str) -> nbformat.NotebookNode:
    """Read `data` as a version 4.5 notebook without outputs; `name` is for messages.

    Cell ids stay as they were, missing and repeated ones too, so the result may not pass
    nbformat's validation. Raises `Unreadable` with the cause.
    """
    if len(data) > MAX_NOTEBOOK_BYTES:
        raise Unreadable(
            f"{name} is over the limit of {in_words(MAX_NOTEBOOK_BYTES)} for a notebook; "
            "clear its outputs and hand it in again."
        )
    try:
        document = _clean(notebook_json.load(data))
    except notebook_json.NotJson as cause:
        raise Unreadable(f"{name} {cause}.") from None
    cells = _cells_of(document)
    if cells is None:
        raise Unreadable(
            f"{name} is JSON but not a notebook, since it has no list of cells; "
            "hand in the .ipynb file as Jupyter saved it."
        )
    if len(cells) > _MAX_CELLS:
        raise Unreadable(f"{name} has over {_MAX_CELLS:,} cells; delete the spare ones.")
    metadata = _as_dict(document.get("metadata"))
    metadata.pop("widgets", None)
    for key in ("kernelspec", "language_info"):
        if not isinstance(_as_dict(metadata.get(key)).get("name"), str):
            metadata.pop(key, None)
    return nbformat.from_dict(
        {
            "nbformat": 4,
            "nbformat_minor": 5,
            "metadata": metadata,
            "cells": [_cell(cell) for cell in cells if isinstance(cell, dict)],
        }
    )


def _cells_of(document: Any) -> list[Any] | None:
    # nbformat's own upgrade gives cells random ids, and raises on the damage that we forgive.
    if not isinstance(document, dict):
        return None
    if isinstance(document.get("cells"), list):
        return document["cells"]
    if not isinstance(document.get("worksheets"), list):
        return None
    sheets = [_as_dict(sheet).get("cells") for sheet in document["worksheets"]]
    cells = [cell for sheet in sheets if isinstance(sheet, list) for cell in sheet]
    for cell in map(_as_dict, cells):
        for key in ("input", "source"):
            lines = cell.get(key)
            # The oldest notebooks list their lines without line ends.
            if isinstance(lines, list) and "\n" not in _source(lines):
                cell[key] = "\n".join(line for line in lines if isinstance(line, str))
    return cells


def _cell(given: dict[str, Any]) -> dict[str, Any]:
    metadata = _cell_metadata(given.get("metadata"))
    source = _source(given.get("source", given.get("input")))
    if given.get("cell_type") == "heading":
        level = given.get("level")
        source = "#" * (int(level) if level in (1, 2, 3, 4, 5, 6) else 1) + " " + source
    cell: dict[str, Any] = {"cell_type": _cell_type(given, metadata)}
    cell |= {"metadata": metadata, "source": source}
    if isinstance(given.get("id"), str):
        cell["id"] = given["id"]
    if cell["cell_type"] == "code":
        cell |= {"outputs": [], "execution_count": None}
    elif attachments := _attachments(given.get("attachments")):
        cell["attachments"] = attachments
    return cell


def _cell_type(given: dict[str, Any], metadata: dict[str, Any]) -> str:
    for stated in (given.get("cell_type"), metadata.get("nbgrader", {}).get("cell_type")):
        if isinstance(stated, str) and stated.strip().lower() in _CELL_TYPES:
            return _CELL_TYPES[stated.strip().lower()]
    # Prose run as code is a scratch cell that fails, which costs nothing; the reverse loses marks.
    return "markdown" if "attachments" in given else "code"


def _cell_metadata(given: Any) -> dict[str, Any]:
    """The metadata, less any wrongly typed value under the keys that graders read."""
    metadata = _as_dict(given)
    if not isinstance(metadata.get("nbgrader", {}), dict):
        del metadata["nbgrader"]
    if not isinstance(metadata.get("nbgrader", {}).get("grade_id", ""), str):
        del metadata["nbgrader"]["grade_id"]
    if "tags" in metadata:
        tags = metadata["tags"] if isinstance(metadata["tags"], list) else []
        metadata["tags"] = list(dict.fromkeys(tag for tag in tags if isinstance(tag, str)))
    return metadata


def _attachments(given: Any) -> dict[str, dict[str, str]]:
    return {
        name: {mime: _source(content) for mime, content in bundle.items()}
        for name, bundle in _as_dict(given).items()
        if isinstance(bundle, dict) and bundle and all(map(_source, bundle.values()))
    }


def _source(given: Any) -> str:
    lines = given if isinstance(given, list) else [given]
    text = "".join(line for line in lines if isinstance(line, str))
    # Windows line ends that were converted twice are still one line end.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _clean(value: Any) -> Any:
    """Without the characters that Python cannot compile (NUL) or encode (lone surrogates)."""
    if isinstance(value, str):
        text = value.replace("\0", "")
        return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
    if isinstance(value, list):
        return [_clean(item) for item in value]
    if isinstance(value, dict):
        return {_clean(key): _clean(item) for key, item in value.items()}
    return value
