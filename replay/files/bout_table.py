"""Bouts as a BIDS `events.tsv`, and text that is safe in a terminal or a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from physiostream.stream.labelling.bouts import Bout

_COLUMNS = ("onset", "duration", "trial_type", "status", "confidence", "model")
# Where the list separator is a semicolon, a spreadsheet also begins a cell after one.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")


def write_bids(out: TextIO, bouts: "Iterable[Bout]", model: str) -> None:
    rows = csv.writer(out, delimiter="\t", lineterminator="\n")
    rows.writerow(_COLUMNS)
    for bout in bouts:
        share = "n/a" if bout.confidence is None else round(bout.confidence, 4)
        times = round(bout.start, 6), round(bout.seconds, 6)
        rows.writerow((*times, cell(bout.label or "n/a"), bout.status, share, cell(model)))


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey, such as an escape or a new line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@lru_cache(maxsize=1024)
def cell(text: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return _FORMULA.sub(r"\1'", printable(text))
