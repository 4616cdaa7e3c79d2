"""What the size of the samples tells: their unit, and whether they are the task's signal at all."""

from dataclasses import replace

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.task import Floats, Task
from physiostream.replay.files.choice import Choice
from physiostream.replay.files.signal import Signal
from physiostream.stream.signals.kinds import kind_of
from physiostream.stream.signals.units import canonical_unit, conversion, known_units, quantity_of

NO_GRAVITY = (
    "it holds acceleration without gravity (linear or user acceleration), and the models need "
    "gravity: export the total acceleration, or name the folder that has the gravity file too"
)
COUNTS = "it holds activity counts, not acceleration: export the raw acceleration, in g or m/s^2"
ROTATION = "it holds rotation, not acceleration: name the accelerometer's file, or the folder"

_STRETCH_SECONDS = 2
_PLACES, _STRETCHES_A_PLACE = 40, 10


def for_task(signal: Signal, choice: Choice) -> Signal:
    """Given a signal with its file's names and units, return it as chunks describe it."""
    signal, units = replace(signal, rate=float(choice.rate or signal.rate)), list(signal.units)
    if choice.task.checks == "gravity":
        if quantity_of(units[0]) == "rotation":
            raise UserError(ROTATION)
        units[:3] = [own or units[0] for own in units[:3]]
        if signal.length < choice.task.window_seconds * signal.rate:
            # Too little to judge by, and too little to label: that is the fault to report.
            units = list(choice.task.units)
        elif (seen := stretches(signal)).size:
            found = _acceleration_unit(seen[:3], canonical_unit(units[0]))
            turning = _rotation_unit(seen[:3] * conversion(found, "g"), seen[3:])
            units = [own or (found if at < 3 else turning) for at, own in enumerate(units)]
    named = choice.chunk_names(signal.channels)
    return replace(signal, channels=named, units=choice.units(signal.channels, units))


def stretches(signal: Signal) -> Floats:
    """Return (channels, stretches, n) from all over the signal, less those that are all zero."""
    size, runs = max(1, round(_STRETCH_SECONDS * signal.rate)), np.array(signal.runs).reshape(-1, 2)
    ends, found = np.diff(runs)[:, 0].cumsum(), []
    total, reach = int(ends[-1]) if len(ends) else 0, _STRETCHES_A_PLACE * size
    for recorded in range(0, total, max(reach, total // _PLACES)):
        run = np.searchsorted(ends, recorded, "right")
        first = int(runs[run, 1] - (ends[run] - recorded))
        read = signal.padded(first, first + reach).reshape(len(signal.channels), -1, size)
        found.append(read[:, (np.isfinite(read).mean(2) > 0.3).all(0) & read[:3].any((0, 2))])
    return np.hstack(found) if found else np.zeros((len(signal.channels), 0, size), np.float32)


def gravity_in(acceleration: Floats) -> float:
    """Return its size. In a sensor that tumbles it has no mean, and still a steady magnitude."""
    magnitude = np.linalg.norm(acceleration, axis=0)
    steady = np.nanstd(magnitude, 1) < 0.15 * np.nanmean(magnitude, 1)
    held = np.linalg.norm(np.nanmean(acceleration, 2), axis=0)
    return float(np.median(np.where(steady, np.nanmean(magnitude, 1), held)))


def describe_size(signal: Signal, task: Task) -> str:
    """Say how large the samples are, and in which unit they would be as large as is usual."""
    kind, unit, seen = kind_of(task), signal.units[0], stretches(signal)
    if not seen.size:
        return "Its samples are all zero, or missing."
    size = gravity_in(seen[:3]) if kind.axes else float(np.median(np.nanstd(seen, 2)))
    (low, high), usual = kind.usual_size, task.units[0]
    alike = (each for each in known_units() if quantity_of(each) == quantity_of(unit))
    fitting = [each for each in alike if low <= size * conversion(each, usual) <= high]
    text = f"Its size is about {size:.3g} {unit}"
    if unit in fitting:
        return f"{text}, which is usual: check the channel and the sensor."
    cure = f"give --unit {fitting[0]} if that is right" if fitting else "check its unit and gain"
    return f"{text}, where {low:g} to {high:g} {usual} is usual: {cure}."


def _acceleration_unit(acceleration: Floats, given: str | None) -> str:
    gravity, known = gravity_in(acceleration), acceleration[np.isfinite(acceleration)]
    sway = float(np.median(np.linalg.norm(np.nanstd(acceleration, 2), axis=0)))
    fitting = (u for u in ("g", "m/s^2", "mg") if 0.6 < gravity * conversion(u, "g") < 1.6)
    found = next(fitting, None)
    counted = (known == known.round()).all() and known.min() >= 0
    if gravity > 20 and counted and given != "mg":
        raise UserError(COUNTS)
    # Linear acceleration in m/s^2 can average near 1, but swings far wider than any wearer in g.
    if (found == "g" and sway > 2.5) or (not found and gravity < 5.9):
        raise UserError(NO_GRAVITY)
    if found is None:
        raise UserError(f"gravity measures {gravity:.3g} in it, which is not g, mg or m/s^2")
    if given not in (None, found):
        raise UserError(
            f"its unit is said to be {given}, but gravity measures {gravity:.3g}: give --unit "
            f"{found} if that is right, or export the acceleration with gravity"
        )
    return found


def _rotation_unit(acceleration_g: Floats, rotation: Floats) -> str:
    """A body in motion turns at around 1 rad/s, which is 57 deg/s. At rest there is no telling."""
    moving = np.linalg.norm(np.nanstd(acceleration_g, 2), axis=0) > 0.15
    if not rotation.size or not moving.any():
        return ""
    speed = float(np.median(np.linalg.norm(np.nanstd(rotation[:, moving], 2), axis=0)))
    return "rad/s" if speed < 5 else "deg/s" if speed > 12 else ""
