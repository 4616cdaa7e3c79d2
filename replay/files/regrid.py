"""Put time-stamped rows on an even grid, a block at a time. Pauses become gaps.

A phone samples unevenly, so its stamps are true and its rows are interpolated. An amplifier samples
evenly, so its rows are never changed: its stamps only tell where some are missing.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice
from physiostream.replay.files.signal import Seconds, Signal
from physiostream.replay.files.spacing import (
    LONGEST_PACKET_SECONDS,
    counted_spacing,
    exact_step,
    spread_packets,
    uneven_spacing,
)
from physiostream.replay.files.spill import Spill
from physiostream.stream.messages.chunk import MAX_SECONDS
from physiostream.stream.signals.clock import SampleClock, interpolate, longest_step

BLOCK_ROWS = 1 << 18
Block: TypeAlias = tuple[Seconds, Floats]
"""Times, and their (channels, n) samples."""
_Pieces: TypeAlias = Iterator[tuple[int, Floats]]
"""Samples, each with the index of the first."""

# Where a sensor with an exact clock has lost this share of nearby rows, they stay missing.
_MOST_INVENTED, _NEARBY_ROWS = 0.1, 101


def regrid(blocks: Iterable[Block], choice: Choice, stated: float | None) -> tuple[Signal, float]:
    """Return a signal with no names yet, and the time of its sample 0."""
    kind, notes, rest = choice.kind, [], _checked(blocks)
    rest = map(_in_order, rest) if kind.uneven else rest
    times, samples = first = next(rest)
    steps = np.diff(times)
    if not steps[(steps > 0) & (steps <= LONGEST_PACKET_SECONDS)].any():
        coarse = f"steps of {steps.max(initial=0):g} s"
        raise UserError(
            f"its times move in {coarse}, too coarse to use: give --rate, or --time-unit"
        )
    blocks, jitter = chain([first], rest), kind.stamp_jitter_s
    if kind.uneven:
        exact = exact_step(times, jitter)
        step = exact or uneven_spacing(times, choice.task.rate, rounded=not choice.rate)
        pieces = _interpolated(blocks, step, jitter, exact=bool(exact))
        notes += [f"uneven times were put on an even grid of {1 / step:g} Hz"] * (not exact)
    else:
        step, exact_rows = counted_spacing(times, samples, choice.rate or stated)
        pieces = _placed(blocks, step, jitter) if exact_rows else _counted(blocks, step)
    if choice.rate and abs(choice.rate * step - 1) > 1e-4:
        notes.append(f"its times show {1 / step:.6g} Hz, and it is read at --rate {choice.rate:g}")
    spill, runs, firsts = Spill(np.float32), list[tuple[int, int]](), []
    for index, part in pieces:
        if not (runs and runs[-1][1] == index):
            runs.append((index, index))
            firsts.append(spill.length)
        runs[-1] = runs[-1][0], index + part.shape[1]
        spill.append(part)

    def read(start: int, stop: int) -> Floats:
        run = bisect_right(runs, start, key=lambda each: each[0]) - 1
        row = firsts[run] + start - runs[run][0]
        return spill.read(row, row + stop - start)

    notes += [f"{len(runs) - 1} pause(s) became gaps"] * (len(runs) > 1)
    return Signal(round(1 / step, 6), (), (), tuple(runs), read, notes=tuple(notes)), times[0]


def _checked(blocks: Iterable[Block]) -> Iterator[Block]:
    rows, first, last = 0, 0.0, 0.0
    for times, samples in blocks:
        first, last = (first, last) if rows else (times[0], times[0])
        if (steps := np.diff(times, prepend=last)).min() < -LONGEST_PACKET_SECONDS:
            raise UserError(
                f"time runs back {-steps.min():g} s after data row {rows + steps.argmin()}: sort "
                "the rows by time, split the file there, or give --rate to take them as even"
            )
        if (far := times - first > MAX_SECONDS).any():
            row = rows + far.argmax() + 1
            raise UserError(f"data row {row} is stamped years after the first: mend or remove it")
        rows, last = rows + len(times), times[-1]
        yield times, samples


def _in_order(block: Block) -> Block:
    times, samples = block
    if (np.diff(times) < 0).any():
        order = np.argsort(times, kind="stable")
        times, samples = times[order], samples[:, order]
    return spread_packets(times), samples


def _interpolated(blocks: Iterable[Block], step: float, jitter: float, *, exact: bool) -> _Pieces:
    index, origin, held = 0, np.nan, None
    for times, samples in blocks:
        if held:
            times, samples = np.append(held[0], times), np.hstack([held[1], samples])
        if not (fresh := np.diff(np.maximum.accumulate(times), prepend=-np.inf) > 0).all():
            times, samples = times[fresh], samples[:, fresh]
        origin, held = origin if held else times[0], (times[-1:], samples[:, -1:])
        moments = (times - origin) / step
        if exact:
            # A stamp that is only rounded leaves its sample as it is.
            near = np.abs(moments - moments.round()) <= min(jitter / step, 0.25)
            moments = np.where(near, moments.round(), moments)
        for rows in _runs(np.diff(times) > longest_step(step, jitter)):
            own = moments[rows]
            first, stop = max(index, round(own[0])), int(own[-1]) + 1
            if first < stop:
                part, index = interpolate(first, stop, own, samples[:, rows]), stop
                if exact and stop - first > len(own):
                    invented = ~np.isin(np.arange(first, stop), own.round())
                    nearby = np.convolve(invented, np.ones(_NEARBY_ROWS))[_NEARBY_ROWS // 2 :]
                    part[:, invented & (nearby[: stop - first] > _MOST_INVENTED * _NEARBY_ROWS)] = (
                        np.nan
                    )
                yield first, part


def _placed(blocks: Iterable[Block], step: float, jitter: float) -> _Pieces:
    """Each stamp is true to a fraction of a sample."""
    index, last = -1, None
    for times, samples in map(_in_order, blocks):
        steps = np.diff(times, prepend=times[0] - step if last is None else last)
        # A row that is written twice is one sample.
        new = (steps > 0) | np.diff(samples, prepend=np.nan).any(0)
        steps, samples = steps[new], samples[:, new]
        places = index + np.maximum(1, np.round(steps / step)).astype(np.int64).cumsum()
        for rows in _runs(steps[1:] > longest_step(step, jitter)):
            own = places[rows] - places[rows][0]
            part = np.full((len(samples), own[-1] + 1), np.nan, np.float32)
            part[:, own] = samples[:, rows]
            yield int(places[rows][0]), part
        index, last = int(places[-1]), times[-1]


def _counted(blocks: Iterable[Block], step: float) -> _Pieces:
    """The stamps tell when rows arrived, which may be in bursts."""
    clock = None
    for times, samples in blocks:
        clock = clock or SampleClock(1 / step, len(samples))
        yield from ((each.first, each.samples.T) for each in clock.push(samples.T, times))
    yield from ((each.first, each.samples.T) for each in (clock.flush() if clock else ()))


def _runs(pauses: NDArray[np.bool_]) -> Iterator[slice]:
    edges = [0, *(np.flatnonzero(pauses) + 1).tolist(), len(pauses) + 1]
    return (slice(*each) for each in pairwise(edges))
