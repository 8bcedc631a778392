"""Bytes in an unknown encoding, to text."""

import codecs
import re
import unicodedata

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Without a mark, the zero bytes of the first two ASCII characters give a wide encoding away.
_ZEROS = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
_LATIN_PAGES = ("cp1252", "cp1250", "mac_roman")
_OTHER_PAGES = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gbk", "cp949", "cp950"]
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_SAMPLE_BYTES = 50_000


def encoding_of(data: bytes) -> str:
    """The likeliest encoding. Unicode is recognised; a code page can only be guessed."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    zeros = "".join("x" if byte else "0" for byte in data[:4])
    if zeros in _ZEROS:
        return _ZEROS[zeros]
    first = None if data.isascii() else _HIGH_BYTE.search(data)
    if first is None:
        return "utf-8"
    start = max(0, first.start() - 20)
    sample = data[start : start + _SAMPLE_BYTES]
    as_utf8 = sample.decode("utf-8", "replace")
    broken = as_utf8.count("\ufffd") - sample.count("\ufffd".encode())
    # UTF-8 with a stray byte is still UTF-8: text in a code page is seldom valid by chance.
    if 2 * broken <= sum(not character.isascii() for character in as_utf8):
        return "utf-8"
    return _code_page(sample)


def decode(data: bytes, encoding: str) -> str:
    """The text, without byte-order marks. A byte that means nothing becomes U+FFFD."""
    return data.decode(encoding, "replace").lstrip("\ufeff")


def _code_page(sample: bytes) -> str:
    words = [word for word in re.findall(rb"[@-~\x80-\xff]+", sample) if not word.isascii()]
    text = b" ".join(words)
    in_runs = sum(len(run) for run in re.findall(rb"[\x80-\xff]{3,}", text))
    if 2 * in_runs > len(_HIGH_BYTE.findall(text)):
        # Whole words outside ASCII mean another script. On Latin names the library guesses badly.
        from charset_normalizer import from_bytes

        if best := from_bytes(text, cp_isolation=_OTHER_PAGES).best():
            return best.encoding
    return min(_LATIN_PAGES, key=lambda page: oddness(text.decode(page, "replace")))


def oddness(text: str) -> int:
    """How many characters look wrongly decoded: symbols inside words, capitals in mid-word."""
    text = unicodedata.normalize("NFC", text)
    count = 0
    for before, character in zip(" " + text, text, strict=False):
        if character.isascii() or character in "\xa0’–—…“”":
            continue
        count += not character.isalpha() or (character.isupper() and before.islower())
    return count
