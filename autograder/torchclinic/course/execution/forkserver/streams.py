"""A kernel's standard output, without the cost of flushing nothing."""

from ipykernel.iostream import OutStream


class QuietOutStream(OutStream):
    """Each cell flushes several times, and waits for another thread every time."""

    _is_written = False

    def write(self, string: str) -> int | None:  # type: ignore[override]
        length = super().write(string)
        self._is_written = True
        return length

    def flush(self) -> None:
        if self._is_written:
            self._is_written = False
            super().flush()
