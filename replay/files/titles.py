"""The rate, start and zone that a table's title rows state."""

import re
from contextlib import suppress
from typing import NamedTuple

from physiostream.model.errors import UserError
from physiostream.replay.files.signal import Zone
from physiostream.replay.files.table import NUMBER, number
from physiostream.replay.files.timestamps import is_unix, text_times, zone_in

_RATE = r"(?:(?:sampl\w*|update|measurement)[ _]?(?:rate|freq\w*)|\b(?:s?rate|fs|sfreq))\b"
_VALUE = r"(?:\s*[(\[].*?[)\]])?[ \t:=]+([^\t\n]*[^\s])"


class Stated(NamedTuple):
    rate: float | None
    start: float | None
    """Unix seconds, by `zone`'s rule."""
    zone: Zone


def stated_in(titles: str, known: dict[str, str]) -> Stated:
    """`known` has what a vendor's layout tells."""

    def value(key: str) -> str:
        found = re.search(f"(?im){key}{_VALUE}", titles)
        return found[1] if found else ""

    at = re.search(r"\bat (\d+) ?Hz", titles)
    rate = re.fullmatch(r"(?i)([\d.,]+) ?(k?)(?:hz)?", known.get("rate") or value(_RATE))
    hz = number(rate[1]) * 1000 ** len(rate[2]) if rate and NUMBER.fullmatch(rate[1]) else None
    date, time = (
        value(r"^\W*start[ _]?date"),
        value(r"^\W*(?:recording )?start(?![ _]?date)[ _]?(?:time)?"),
    )
    if order := re.search(r"date format ([dM])", titles):
        # ActiGraph says which way round its dates are.
        parts = r"\3-\2-\1" if order[1] == "d" else r"\3-\1-\2"
        date = re.sub(r"^(\d\d?)\D(\d\d?)\D(\d{4})$", parts, date)
    start, zone = _moment(known.get("start") or f"{date} {time}".strip())
    named = zone_in(value(r"time[ _]?zone"))
    if start and named and zone == "wall":
        start -= named.utcoffset(None).total_seconds()
    return Stated(hz or (float(at[1]) if at else None), start, named or zone)


def _moment(text: str) -> tuple[float | None, Zone]:
    if NUMBER.fullmatch(text):
        return (number(text), None) if is_unix(number(text)) else (None, "wall")
    if text:
        with suppress(UserError):
            (seconds,), column = text_times([text])
            if column.origin == "unix":
                return seconds, column.zone
    return None, "wall"
