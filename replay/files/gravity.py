"""What gravity tells of motion data: its unit, and whether it is acceleration at all."""

from collections.abc import Sequence

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice
from physiostream.stream.signals.units import canonical_unit

NO_GRAVITY = (
    "it holds acceleration without gravity (linear or user acceleration), and the models need "
    "gravity: export the total acceleration"
)
COUNTS = "it holds activity counts, not acceleration: export the raw acceleration, in g or m/s^2"

_ONE_G = {"g": 1.0, "m/s^2": 9.80665}
_STRETCH_SECONDS = 2
_MOST_STRETCHES = 2000


def motion_units(
    samples: Floats, rate: float, stated: Sequence[str], choice: Choice
) -> tuple[str, ...]:
    """Return the units of (3 or 6, n) samples, filling in and checking those that are stated."""
    if samples.shape[1] < choice.task.window_seconds * rate:
        # Too little to judge by, and too little to label: that is the fault to report.
        return choice.task.units
    size = max(1, min(samples.shape[1], round(_STRETCH_SECONDS * rate)))
    count = samples.shape[1] // size
    stretches = samples[:, : count * size].reshape(len(samples), count, size)
    stretches = stretches[:, :: max(1, count // _MOST_STRETCHES)]
    stretches = stretches[:, np.isfinite(stretches).all((0, 2)) & stretches[:3].any((0, 2))]
    given = choice.unit_for("g") or stated[0]
    units = [own or given for own in stated[:3]] + list(stated[3:])
    if stretches.size:
        found = _acceleration_unit(stretches[:3], canonical_unit(given))
        units[:3] = [own or found for own in units[:3]]
        turning = _rotation_unit(stretches[:3] / _ONE_G[found], stretches[3:])
        units[3:] = [own or turning for own in units[3:]]
    return choice.units(choice.task.channels, units)


def _acceleration_unit(stretches: Floats, given: str | None) -> str:
    gravity = float(np.median(np.linalg.norm(stretches.mean(2), axis=0)))
    sway = float(np.median(np.linalg.norm(stretches.std(2), axis=0)))
    if (stretches == stretches.round()).all() and gravity > 20:
        raise UserError(COUNTS)
    found = next((unit for unit, g in _ONE_G.items() if 0.6 < gravity / g < 1.6), None)
    # Linear acceleration in m/s^2 can average near 1, but swings far wider than any wearer in g.
    if gravity < 0.6 or (found == "g" and sway > 2.5) or (not found and gravity < 5.9):
        raise UserError(NO_GRAVITY)
    if found is None:
        raise UserError(f"gravity measures {gravity:.3g} in it, which is neither g nor m/s^2")
    if given in _ONE_G and given != found:
        raise UserError(
            f"its unit is said to be {given}, but gravity measures {gravity:.3g}: give --unit "
            f"{found} if that is right, or export the acceleration with gravity"
        )
    return found


def _rotation_unit(acceleration_g: Floats, rotation: Floats) -> str:
    """A body in motion turns at around 1 rad/s, which is 57 deg/s. At rest there is no telling."""
    moving = np.linalg.norm(acceleration_g.std(2), axis=0) > 0.15
    if not rotation.size or not moving.any():
        return ""
    speed = float(np.median(np.linalg.norm(rotation[:, moving].std(2), axis=0)))
    return "rad/s" if speed < 5 else "deg/s" if speed > 12 else ""
