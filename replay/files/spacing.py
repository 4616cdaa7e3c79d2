"""How far apart a device's samples are, by their stamps."""

import numpy as np

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.signal import Seconds

LONGEST_PACKET_SECONDS = 1.5
_AMPLIFIER_HZ = np.array([100, 125, 128, 200, 220, 250, 256, 300, 400, 500, 512, 600, 1000, 1024])
_JUMP_RATIO = 1.2


def exact_step(times: Seconds, tolerance: float = np.inf) -> float | None:
    """Return the spacing, if nearly all rows are a whole number of it apart."""
    steps = _short(np.diff(np.sort(times)))
    if not len(steps) or (low := np.percentile(steps, 10)) <= 0:
        return None
    counts = np.round(steps / (step := steps[steps < 1.6 * low].mean()))
    if np.mean((np.abs(steps - counts * step) > min(0.35 * step, tolerance)) | (counts < 1)) > 0.02:
        return None
    places, elapsed = (each - each.mean() for each in (counts.cumsum(), steps.cumsum()))
    if spread := places @ places:
        step = places @ elapsed / spread
    # The roundest rate that the stamps cannot tell from the measured one.
    doubt = 4 * np.std(elapsed - step * places) / np.sqrt(spread or 1) + 1e-6 * step
    rates = (round(float(1 / step), digits) for digits in range(6))
    return next((1 / each for each in rates if each and abs(1 / each - step) <= doubt), float(step))


def uneven_spacing(times: Seconds, prefer: float, *, rounded: bool) -> float:
    steps = np.diff(times)
    usual = np.median(steps[steps > 0])
    rate = float(1 / steps[(steps >= 0.4 * usual) & (steps <= 1.6 * usual)].mean())
    near = (
        each for each, off in ((prefer, 0.02), (round(rate), 0.01)) if abs(each / rate - 1) < off
    )
    return 1 / (next(near, round(rate, 2)) if rounded else rate)


def counted_spacing(times: Seconds, samples: Floats, stated: float | None) -> tuple[float, bool]:
    """Return an amplifier's spacing, and whether its stamps are exact.

    Long steps among short ones are either lost rows, or the waits between a radio's bursts. Only
    lost rows leave jumps in the signal.
    """
    steps, step = np.diff(times), exact_step(times)
    long = (steps > 1.5 * np.median(steps)) & (steps <= LONGEST_PACKET_SECONDS)
    moves = np.nan_to_num(np.abs(np.diff(samples))).sum(0)
    jumps = long.mean() > 0.02 and moves[long].mean() > _JUMP_RATIO * moves[~long].mean()
    rate = _mean_rate(times)
    usual = float(_AMPLIFIER_HZ[np.abs(_AMPLIFIER_HZ / rate - 1).argmin()])
    known = stated or (usual if abs(usual / rate - 1) < 0.012 else None)
    if step and (jumps or not known or known * step > 0.97 or rate * step > 0.97):
        return step, True
    if jumps and not known:
        raise UserError(
            f"rows are missing, and the rest come at {rate:.0f} Hz: give its own --rate"
        )
    return 1 / (known or round(rate, 2)), False


def spread_packets(times: Seconds) -> Seconds:
    """Space out rows that share a stamp, as with whole seconds or a radio's packets."""
    steps = np.diff(times)
    if not _short(steps).any() or np.median(steps) > (mean := _short(steps).mean()) / 4:
        return times
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf) > mean / 2)
    counts = np.diff(firsts, append=len(times))
    spacing = np.diff(times[firsts]) / counts[:-1]
    usual = np.median(spacing[1:] if len(spacing) > 1 else spacing)
    whole = np.append(spacing < 1.5 * usual, False)
    spacing = np.where(whole, np.append(spacing, 0), usual)
    starts = times[firsts]
    if not whole[0] or counts[0] < np.median(counts):
        # The rows began part of the way through their first stamp.
        spacing[0] = usual
        starts[0] += max(0, np.median(counts) - counts[0]) * usual
    within = np.arange(len(times)) - np.repeat(firsts, counts)
    return np.asarray(np.repeat(starts, counts) + within * np.repeat(spacing, counts))


def _mean_rate(times: Seconds) -> float:
    """Over spans of a few seconds, less those that have a pause in them."""
    steps = _short(np.diff(times))
    rows = max(1, min(len(times) // 2, round(4 / max(steps.mean(), 1e-6))))
    spans, packet = times[rows:] - times[:-rows], np.percentile(steps[steps > 0], 90)
    return float(
        rows / max(1e-9, spans[spans <= np.median(spans) + max(0.05, 1.1 * packet)].mean())
    )


def _short(steps: Seconds) -> Seconds:
    return steps[steps <= LONGEST_PACKET_SECONDS]
