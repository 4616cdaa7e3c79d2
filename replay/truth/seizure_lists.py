"""The lists that CHB-MIT and Siena keep in each patient's folder, of every file's seizures."""

import logging
import re

from physiostream.model.errors import UserError
from physiostream.replay.files.paths import File
from physiostream.replay.files.signal import Interval
from physiostream.replay.files.table import decode
from physiostream.replay.truth.intervals import Start

log = logging.getLogger(__name__)

_FILE = re.compile(r"(?i)\s*file name\s*:\s*(\S+?)(?:\.edf)?\s*")
_EDGE = re.compile(r"(?i)\s*(?:seizure\s*\d*\s*)?(start|end) time\s*:\s*(.*)")
# Where Siena gives two times, for the clinical and the electrical onset, the first is taken.
_TIME = re.compile(r"(?i)(\d\d?)[.:](\d\d)[.:](\d\d)|(\d+(?:\.\d+)?)\s*s")
_HOUR = 3600


def listed_seizures(file: File, start: Start) -> list[Interval]:
    """Return the seizures of one recording. If it is listed with none, it is all background."""
    listed, own, seizures, onset = False, False, [], None
    for number, line in enumerate(decode(file.read_bytes()), 1):
        if named := _FILE.fullmatch(line):
            own = _key(named[1]) == _key(start.name)
            listed |= own
        elif own and (edge := _EDGE.fullmatch(line)):
            time, is_end = _TIME.match(edge[2]), edge[1].lower() == "end"
            if time is None or is_end == (onset is None):
                raise UserError(f"line {number}: each seizure needs a start time, then an end time")
            if onset is None:
                onset = _seconds(time, start)
            else:
                seizures.append(_checked(onset, _seconds(time, start), start, number))
                onset = None
    if onset is not None:
        raise UserError(f"the last seizure of {start.name} has no end time")
    return seizures or [Interval(0, start.seconds, "background")] * listed


def _key(name: str) -> str:
    """Siena's lists call PN06-1 `PNO6-1`, PN01-1 `PN01`, and PN11-1 `PN11-`."""
    return re.sub(r"-1?$", "", name.lower().replace("pno", "pn0"))


def _seconds(time: re.Match[str], start: Start) -> float:
    if time[4]:
        return float(time[4])
    # The recording's own header gives the start, since the lists misstate some.
    return start.since(None, int(time[1]) * _HOUR + int(time[2]) * 60 + int(time[3]))


def _checked(onset: float, end: float, start: Start, line: int) -> Interval:
    if onset < end - _HOUR < start.seconds < end:
        log.warning("%s: a seizure is listed as outlasting it; an hour is taken off", start.name)
        end -= _HOUR
    if not 0 <= onset < min(end, start.seconds):
        raise UserError(f"line {line}: this seizure does not lie within {start.name}")
    return Interval(onset, end, "seizure")
