"""A notebook's bytes to JSON values, in bounded memory, or the reason why not."""

import codecs
import json
import math
import re
from typing import Any

from .text import decode, encoding_of

MAX_DEPTH = 100
# Outputs are skipped without being parsed, so they may be deeper and larger than the rest.
_MAX_OUTPUT_DEPTH = 1_000
_MAX_BRACKETS = 3_000_000
_MAX_KEPT_BRACKETS = 400_000
_MAX_KEPT_COMMAS = 2_000_000

_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
_OUTPUTS = re.compile(rb'"outputs"\s*:\s*\Z')
# What is skipped, by the brackets open around it: outputs in nbformat 4 and 3, and widget state.
_SKIPPED = {b"{[{": _OUTPUTS, b"{[{[{": _OUTPUTS, b"{{": re.compile(rb'"widgets"\s*:\s*\Z')}
_PADDING = b" \t\r\n\0\x1a"

_OTHER_FORMATS = (
    (rb"\A%PDF-", "a PDF"),
    (rb"\APK(\x03\x04|\x05\x06)", "a zip archive"),
    (rb"\A(\x1f\x8b|Rar!|7z\xbc\xaf)", "a compressed archive"),
    (rb"\A(\x89PNG|\xff\xd8\xff|GIF8)", "an image"),
    (rb"\A\{\\rtf", "a rich-text document"),
    (rb"\A\x00\x05\x16\x07", "a macOS resource file"),
    (rb"(?is)\A\s*<(!doctype html|html|head|body|meta|div|script|!--|\?xml.*<html)", "HTML"),
)
_PYTHON = re.compile(rb"(?m)^(#!.*python|# ?%%|# In\[|import \w|from \S+ import |def \w|class \w)")
_REMEDY = "hand in the .ipynb file as Jupyter saved it"
_TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep, as no notebook is; {_REMEDY}"


class NotJson(Exception):
    """The message completes a sentence that begins with the file's name."""


def load(data: bytes) -> Any:
    """The JSON value in `data`, with `null` in place of cell outputs and widget state."""
    _refuse_other_formats(data)
    encoding = encoding_of(data)
    if encoding != "utf-8":
        data = decode(data, encoding).encode()
    data = data.lstrip(codecs.BOM_UTF8).strip(_PADDING)
    if not data:
        raise NotJson(f"is empty; {_REMEDY}")
    _refuse_other_formats(data)
    if not data.startswith((b"{", b"[")):
        kind = "a Python script" if _PYTHON.search(data[:20_000]) else "some other kind of file"
        raise NotJson(f"is {kind}, not a notebook; {_REMEDY}")
    try:
        return json.loads(
            _without_outputs(data).replace(b"\0", b"").decode("utf-8", "replace"),
            strict=False,
            parse_constant=lambda _: None,
            parse_float=lambda digits: number if math.isfinite(number := float(digits)) else None,
            parse_int=lambda digits: int(digits) if len(digits) < 100 else None,
        )
    except json.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 20) : error.pos + 20].strip()
        raise _damaged(data, f"breaks near {near!r}") from None


def _damaged(data: bytes, how: str) -> NotJson:
    if b"\n<<<<<<< " in data:
        return NotJson("holds the markers of a git merge conflict; resolve the conflict first")
    return NotJson(f"is damaged: its JSON {how}; {_REMEDY}")


def _refuse_other_formats(data: bytes) -> None:
    for signature, kind in _OTHER_FORMATS:
        if re.search(signature, data[:2_000]):
            raise NotJson(f"is {kind}, not a notebook; {_REMEDY}")


def _without_outputs(data: bytes) -> bytes:
    """Walk the brackets, so that depth and bulk are known before anything is built in memory."""
    kept: list[bytes] = []
    opened = bytearray()
    keep_from = position = kept_brackets = 0
    skipping_at = None
    for _ in range(_MAX_BRACKETS):
        between = _UP_TO_BRACKET.match(data, position)
        assert between is not None  # The pattern matches the empty string.
        at = between.end()
        bracket, position = data[at : at + 1], at + 1
        kept_brackets += skipping_at is None
        if bracket in (b"{", b"["):
            key = _SKIPPED.get(bytes(opened)) if skipping_at is None else None
            if key and key.search(data, max(0, at - 50), at):
                kept += [data[keep_from:at], b"null"]
                skipping_at = len(opened)
            opened += bracket
            if len(opened) > (MAX_DEPTH if skipping_at is None else _MAX_OUTPUT_DEPTH):
                raise NotJson(_TOO_DEEP)
        elif bracket in (b"}", b"]"):
            opened.pop()
            if len(opened) == skipping_at:
                keep_from, skipping_at = position, None
        elif data.endswith(b"\n}"):
            # It ends as a whole notebook does, so the damage lies further up.
            raise _damaged(data, "has a quote or a bracket that is never closed")
        else:
            raise NotJson("is cut short: its JSON stops before the end; upload it again")
        if not opened or kept_brackets > _MAX_KEPT_BRACKETS:
            return _bounded(b"".join([*kept, data[keep_from:]]), kept_brackets)
    raise NotJson("holds millions of output values; clear its outputs and hand it in again")


def _bounded(data: bytes, brackets: int) -> bytes:
    if brackets > _MAX_KEPT_BRACKETS or data.count(b",") > _MAX_KEPT_COMMAS:
        raise NotJson(f"holds far more JSON values than a notebook does; {_REMEDY}")
    return data
