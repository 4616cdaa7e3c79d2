"""The shape of a text table as people save it: its separator, its header, where its data begins."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from physiostream.model.errors import UserError
from physiostream.replay.files.paths import File
from physiostream.stream.signals.units import canonical_unit

MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
GROUPS = r"-?\d{1,3}(?:(?:[, '\xa0]\d{3})+\.|(?:[. '\xa0]\d{3})+,)\d+"
"""Thousands that a fraction follows, as in `1,200.0`."""
NUMBER = re.compile(
    rf"[-+\N{{MINUS SIGN}}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|{GROUPS}", re.ASCII
)
MOMENT = re.compile(
    r"(?=.*\d[-/.:]\w+[-/.:]\d|\d+:\d\d)\d[-+\d/.:, TZ_]*(?i:[a-z]{3}[-+\d/.:, ]*)?(?i:[ap]m|utc)?"
)
TIME_UNITS = {
    spelling: size
    for size, spellings in {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec millis millisecond milliseconds",
        1e-6: "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s micros microsecond microseconds",
        1e-9: "ns nanos nanosecond nanoseconds",
        60.0: "min mins minute minutes",
    }.items()
    for spelling in spellings.split()
}

_SIGNS = str.maketrans(",\N{MINUS SIGN}", ".-")
_HEAD_BYTES, _HEAD_LINES = 1 << 18, 400
_BRACKETS = re.compile(r"(.*?)\s*[(\[](?:in\s+)?([^)\]]*)[)\]]\s*")


@dataclass(frozen=True)
class Shape:
    separator: str
    """A space stands for any run of white space."""
    skip: int
    """Lines before the first row of data."""
    header: list[str] | None
    unit_row: list[str] | None
    rows: list[list[str]]
    """The first rows of data, all of one width."""
    text: str
    """The first lines, with their cells joined by tabs."""
    newline: bytes


def decode(data: bytes) -> list[str]:
    """Return the lines of UTF-8 text."""
    if b"\0" in data[:1024]:
        raise UserError(
            "this is neither a known format nor UTF-8 text: save a table as CSV in UTF-8"
        )
    return re.split(r"\r*\n|\r", data.decode("utf-8-sig", "replace"))


def find_separator(lines: Sequence[str]) -> str:
    """Return what divides most of the last lines alike. A lone column gets a tab."""
    body = [line for line in lines if line.strip()][-40:]
    parted = [row for row in map(str.split, body) if len(row) > 1 and row[0][-1] != ","]
    by_space = sum(is_value(row[0]) for row in parted)
    all_numbers = sum(all(map(NUMBER.fullmatch, row)) for row in parted)
    for separator in "\t;|,":
        rows = [split(line, separator) for line in body]
        if 2 * sum(len(row) > 1 for row in rows) <= len(body):
            continue
        if separator == "," and 2 * all_numbers > len(body):
            return " "
        return "\t" if separator == "," and _one_column_of_decimals(rows) else separator
    return " " if 2 * by_space > len(body) else "\t"


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in re.findall(r'"[^"]*"|\S+(?:\s[(\[].*?[)\]])?', line)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        raise UserError("this is not a table with one row a line") from None
    return [cell.strip().replace("\xa0", " ") for cell in cells]


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or MOMENT.fullmatch(cell))


def number(cell: str) -> float:
    """Return the value of a cell that `NUMBER` matches."""
    return float(re.sub(r"[., '\xa0](?=.*[.,])", "", cell).translate(_SIGNS))


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split `Acceleration x (m/s^2)`. With no brackets, the unit is ""."""
    match = _BRACKETS.fullmatch(unicodedata.normalize("NFKC", heading))
    return (match[1], match[2].strip()) if match else (heading, "")


def check_grouping(column: Sequence[str]) -> None:
    """Refuse `987` beside `1,234`, where the mark may group thousands or begin a fraction."""
    marked = [cell for cell in column if not re.fullmatch(r"-?\d{0,3}", cell)]
    grouped = all(re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and any(re.fullmatch(r"-?\d{3}", cell) for cell in column):
        raise UserError(f"{marked[0]!r} could be thousands or a fraction: save it without grouping")


def read_shape(file: File) -> Shape:
    """Find the table of numbers in a file's first lines, below any titles and comments."""
    with file.open("rb") as handle:
        head = handle.read(_HEAD_BYTES)
    lines = decode(head)[: -1 if len(head) == _HEAD_BYTES else None][:_HEAD_LINES]
    separator = find_separator(lines)
    rows = [split(line, separator) for line in lines]
    text = "\n".join("\t".join(row).rstrip() for row in rows)
    body = [row for row in rows if any(map(is_value, row))][-40:]
    if not body:
        raise UserError("no rows of numbers were found in it")
    width = Counter(map(len, body)).most_common(1)[0][0]
    rows = [row + [""] * (width - len(row)) for row in rows]
    body = [row for row in body if len(row) == width]
    numeric = [n for n in range(width) if _is_numeric([row[n] for row in body])]

    def is_data(row: list[str]) -> bool:
        values = sum(is_value(row[n]) or row[n].lower() in MISSING[1:-1] for n in numeric)
        words = [row[n] for n in numeric if not is_value(row[n]) and row[n].lower() not in MISSING]
        return 2 * values > len(numeric) and not words and not _counts_columns(row)

    def is_spoilt(at: int) -> bool:
        row, before = rows[at], rows[at - 1] if at else [""]
        headed = all(before) and not any(map(is_value, before))
        mostly = 2 * sum(is_value(row[n]) for n in numeric) >= len(numeric) > 0
        return mostly and not _counts_columns(row) and (headed or is_value(row[numeric[0]]))

    skip = next((n for n, row in enumerate(rows) if is_data(row)), None)
    if skip is None:
        raise UserError("no rows of numbers were found in it")
    # A first row with a bad cell is still data, and must not pass for the header.
    while skip and is_spoilt(skip - 1):
        skip -= 1
    above = [row for row in rows[:skip] if any(row) and not _counts_columns(row)]
    above = [row for row in above if 2 * sum(bool(row[n]) for n in numeric) > len(numeric)]
    above = [[row[0].lstrip("#% "), *row[1:]] for row in (_uncomment(r, width) for r in above)]
    unit_row = above.pop()[:width] if len(above) > 1 and _are_units(above[-1]) else None
    header = above[-1][:width] if above else None
    data = [row[:width] for row in rows[skip:] if any(row)]
    return Shape(separator, skip, header, unit_row, data, text, b"\n" if b"\n" in head else b"\r")


def _is_numeric(column: list[str]) -> bool:
    return 2 * sum(map(is_value, column)) > len(column)


def _uncomment(row: list[str], width: int) -> list[str]:
    return row[1:] if row[0] in ("#", "%") and len(row) > width else row


def _counts_columns(row: list[str]) -> bool:
    """pandas heads an array's columns 0, 1, 2."""
    cells = row[1:] if not row[0] else row
    return len(cells) > 2 and cells == [str(n) for n in range(len(cells))]


def _are_units(row: list[str]) -> bool:
    blank = all(cell.lower() in MISSING for cell in row)
    bare = [cell.strip("()[]") for cell in row]
    return blank or any(map(canonical_unit, bare)) or bare[0] in TIME_UNITS


def _one_column_of_decimals(rows: Sequence[list[str]]) -> bool:
    """`12,5` is one number, unless a header or a rising first column says that it is two."""
    pairs = [row for row in rows if len(row) > 1]
    if not all(re.fullmatch(r"-?\d+,\d+(?:[eE][-+]?\d+)?", ",".join(row)) for row in pairs):
        return False
    return not all(int(a[0]) < int(b[0]) for a, b in pairwise(pairs))
