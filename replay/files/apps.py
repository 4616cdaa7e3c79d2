"""A phone app's folder, with a file for each sensor, as one recording."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice, combine
from physiostream.replay.files.pairing import sensor_of
from physiostream.replay.files.paths import File, blaming
from physiostream.replay.files.plausible import gravity_in, stretches
from physiostream.replay.files.signal import Seconds, Signal, Zone
from physiostream.replay.files.table import NUMBER, decode, find_separator, number, split
from physiostream.replay.files.text_signal import text_signal
from physiostream.replay.files.timestamps import zone_in
from physiostream.replay.files.vendors import Vendor
from physiostream.stream.signals.clock import interpolate

_ANY_SENSOR = Vendor("", names={rf"(.*[ _])?{axis}": axis for axis in "xyz"})


def app_signal(files: Sequence[File], choice: Choice) -> Signal:
    """The first file has the acceleration."""
    task, by_sensor = choice.task, {sensor_of(file): file for file in files}
    if not choice.kind.axes:
        raise UserError("it holds a phone's motion: use --task activity")
    three = replace(task, channels=task.channels[:3], units=task.units[:3])
    own, (retime, zone) = Choice(three, rate=choice.rate), _clock(by_sensor)

    def read(file: File, vendor: Vendor | None = _ANY_SENSOR) -> tuple[Signal, float]:
        with blaming(file):
            return text_signal(file, own, vendor, retime or (lambda seconds: seconds))

    parts = [read(files[0], None if sensor_of(files[0]) == "acc" else _ANY_SENSOR)]
    (main, start), seen = parts[0], stretches(parts[0][0])
    if "gravity" in by_sensor and seen.size:
        gravity = read(by_sensor["gravity"])
        if 2 * gravity_in(seen) < gravity_in(stretches(gravity[0])):
            parts.append(gravity)
    groups, units = [parts], list(main.units)
    if "gyroscope" in by_sensor and (len(task.channels) > 3 or choice.channel):
        groups.append([read(by_sensor["gyroscope"])])
        units += [each or "rad/s" for each in groups[1][0][0].units]
    leads = choice.leads(choice.kind.axes[: len(units)], units)

    def on_grid(part: Signal, begins: float, first: int, stop: int) -> Floats:
        # Another sensor's first and last samples may lie a moment inside the main one's.
        scale, shift = part.rate / main.rate, (start - begins) * part.rate
        low, high = int(first * scale + shift) - 1, int(stop * scale + shift) + 2
        low, high = (
            at + max(0, min(3, -at)) - max(0, min(3, at - part.length)) for at in (low, high)
        )
        moments = (np.arange(low, high) - shift) / scale
        return interpolate(first, stop, moments, part.padded(low, high))

    def joined(first: int, stop: int) -> Floats:
        rows = np.vstack([sum(on_grid(*part, first, stop) for part in group) for group in groups])
        return combine(leads, rows.__getitem__)

    names, stated, _ = zip(*leads, strict=True)
    signal = replace(main, channels=names, units=stated, read=joined)
    time = start if retime else main.time
    return signal if time is None else signal.starting(time, zone if retime else zone or main.zone)


def _clock(files: dict[str, File]) -> tuple[Callable[[Seconds], Seconds] | None, Zone]:
    """Return what turns phyphox's time, which stops in a pause, into Unix time; and the zone."""
    rows = {name: _cells(files[name]) for name in ("time", "metadata") if name in files}
    starts = [r for r in rows.get("time", ()) if r[:1] == ["START"] and len(r) > 2]
    if starts := [row for row in starts if all(map(NUMBER.fullmatch, row[1:3]))]:
        own, unix = np.array([[number(cell) for cell in row[1:3]] for row in starts]).T
        zone = zone_in(starts[0][-1])
        return lambda t: t + (unix - own)[np.searchsorted(own[1:], t, "right")], zone
    facts = (
        dict(zip(*rows["metadata"][:2], strict=False)) if len(rows.get("metadata", ())) > 1 else {}
    )
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return None, ZoneInfo(facts.get("recording timezone", ""))
    return None, None


def _cells(file: File) -> list[list[str]]:
    lines = [line for line in decode(file.read_bytes()) if line.strip()]
    return [split(line, find_separator(lines)) for line in lines]
