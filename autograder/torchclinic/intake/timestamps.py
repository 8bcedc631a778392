"""nbgrader's `timestamp.txt`."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from dateutil import parser  # type: ignore[import-untyped, unused-ignore]

from .text import decode, encoding_of

TIMESTAMP_FILE = "timestamp.txt"
_NAMED_ZONE = re.compile(r"(.*\d) +([A-Za-z][\w/+-]*)")


def format_timestamp(moment: datetime) -> bytes:
    """An aware time as nbgrader's exchange writes it."""
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f UTC").encode()


def parse_timestamp(data: bytes) -> datetime | None:
    """The time as naive UTC, or None unless it has a whole date and a zone that we know.

    No zone at all means UTC, as it does to nbgrader.
    """
    text = decode(data[:400], encoding_of(data[:400])).strip()
    zone: tzinfo | None = UTC
    try:
        if (named := _NAMED_ZONE.fullmatch(text)) and named[2].upper() not in ("AM", "PM"):
            text, zone = named[1], zone_named(named[2])
        # Two defaults show whether the parser had to make up part of the date.
        moment, again = (parser.parse(text, default=datetime(n, n, n)) for n in (1, 2))
        if zone is None or moment != again:
            return None
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None


def zone_named(name: str) -> tzinfo | None:
    """The exchange writes abbreviations, of which the zone database knows only a few."""
    hours = {"UTC": 0, "GMT": 0, "Z": 0, "CEST": 2, "CET": 1, "EEST": 3, "EET": 2, "WEST": 1}
    hours |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
    if name in hours:
        return timezone(timedelta(hours=hours[name]))
    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        return None
