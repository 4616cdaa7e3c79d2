"""What has arrived of one recording, and how a chunk fits it."""

from typing import Literal, NamedTuple, TypeAlias

import msgspec
from msgspec.structs import replace

from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.messages.records import Loss, Phase
from physiostream.stream.windowing.fingerprints import PLACES, compare, mark
from physiostream.stream.windowing.routes import same_rate
from physiostream.stream.windowing.track import Track

PROOF = 2
"""A single sample can match by chance."""
TAIL_BYTES = 64
_MOST_HOLES = 32
_COUNTER_SIZES = (2**16, 2**24, 2**32)
_LONGEST_LOSS_AT_A_WRAP = 4096
_CLOCK_SLACK_SECONDS = 2
_PACE_SECONDS, _RAREST_PACE_SECONDS = 5, 600
_PACE_TOLERANCE = 0.15

Relation: TypeAlias = Literal["follows", "ahead", "fills", "repeats", "behind", "clashes", "unlike"]
"""`fills` a hole in an open window; `repeats` by its samples; is `behind`, with nothing to say that
it differs; `clashes` with the latest samples; or is `unlike` the recording in another way."""


class Match(NamedTuple):
    intake: "Intake"
    relation: Relation
    distance: int
    """Samples between the recording's end and the chunk's start."""
    clock_error: float | None
    """Seconds by which the chunk's `time` is later than its `index` says."""
    unseen: int = 0
    """How many of its samples lie where the recording has none."""
    period: int = 0
    """The size of the device's counter, if that has wrapped."""
    proof: int = 0
    """How many of the recording's fingerprints it matches."""

    @property
    def off_clock(self) -> bool:
        drift = 1e-3 * self.distance / self.intake.layout.rate
        return abs(self.clock_error or 0) > _CLOCK_SLACK_SECONDS + drift


class Intake(msgspec.Struct, gc=False):
    """Indices are the device's own, counted on where its counter wraps."""

    stream: str
    recording: str
    """The recording as the labels name it."""
    layout: Layout
    base: int = 0
    """The index of this recording's sample 0."""
    next: int = 0
    """The index just past the last sample seen."""
    phase: Phase = "open"
    superseded: bool = False
    """Whether a restart has come after its last chunk."""
    period: int = 0
    last_index: int = 0
    last_time: float | None = None
    """The first sample's index and time, of the latest chunk."""
    began: float | None = None
    offset: int = 0
    """Where its first chunk lies in the log."""
    first_seen: float = 0.0
    seen: float = 0.0
    """The log's time at the latest chunk."""
    marks: bytearray = msgspec.field(default_factory=bytearray)
    tail: bytes = b""
    holes: tuple[tuple[int, int], ...] = ()
    pace: tuple[int, float, float] | None = None
    """An index, its time, and the rate that the times showed up to it."""
    due: int = 0
    """The index at which the pace is next checked."""
    taken: int = 0
    dropped: dict[Loss, int] = msgspec.field(default_factory=dict)
    tracks: dict[str, Track] = msgspec.field(default_factory=dict)

    @property
    def origin(self) -> float | None:
        """The Unix time of sample 0 by the latest chunk, so that labels follow clock drift."""
        if self.last_time is None:
            return None
        return self.last_time - (self.last_index - self.base) / self.layout.rate

    @property
    def has_windows(self) -> bool:
        return any(track.window for track in self.tracks.values())

    def count(self, loss: Loss, samples: int) -> None:
        if samples:
            self.dropped[loss] = self.dropped.get(loss, 0) + samples

    def fit(self, chunk: Chunk, reach: int, *, new: bool = False) -> Match:
        """A late chunk may begin up to `reach` samples before the open windows, and still fill.

        `new` says that it is known to be no repeat.
        """
        if not same_rate(chunk.layout.rate, self.layout.rate):
            return Match(self, "unlike", 0, None)
        fit = self._fit(self._unwrapped(chunk, self.period), reach, self.period)
        if fit.relation in ("unlike", "clashes") or (
            fit.relation == "behind" and (new or fit.unseen)
        ):
            for period in () if self.period else _COUNTER_SIZES:
                lost = chunk.index + period - self.next
                if 0 <= lost <= _LONGEST_LOSS_AT_A_WRAP and self.last_index < period:
                    wrapped = self._fit(self._unwrapped(chunk, period), reach, period)
                    return fit if wrapped.off_clock and lost else wrapped
        return fit

    def sift(self, chunk: Chunk) -> tuple[list[Chunk], Chunk | None]:
        """Return the parts of a chunk that fill open windows, and the part to `extend` with.

        The rest is counted as dropped.
        """
        chunk = self._unwrapped(chunk, self.period)
        if chunk.index > self.next:
            self.holes = (*self.holes, (self.next, chunk.index))[-_MOST_HOLES:]
            self.next = chunk.index
        if chunk.index == self.next:
            return [], chunk
        stop, opens, fills = chunk.index + chunk.length, self._opens, []
        repeated = min(stop, self.next) - chunk.index
        for low, high in self._missing(chunk.index, stop):
            repeated -= high - low
            self.count("late", max(0, min(high, opens) - low))
            if high > (low := max(low, opens)):
                fills.append(chunk.split(high - chunk.index)[0].split(low - chunk.index)[1])
                rest = (*self._missing(0, low), *self._missing(high, self.next))
                self.holes, self.taken = rest[-_MOST_HOLES:], self.taken + high - low
                mark(self.marks, fills[-1])
        self.count("repeated", repeated)
        ends_here = stop > self.next or (stop == self.next and chunk.end)
        return fills, chunk.split(self.next - chunk.index)[1] if ends_here else None

    def extend(self, chunk: Chunk, width: int) -> float | None:
        """Take in a chunk that begins at `next`, with `width` bytes in each sample.

        Return the rate that the times show, if that is another.
        """
        if not (length := len(chunk.data) // width):
            return None
        self.next += length
        self.taken += length
        self.tail = chunk.data[-TAIL_BYTES:]
        if chunk.time is not None or self.last_time is None:
            self.last_index, self.last_time = chunk.index, chunk.time
        if self.next > PLACES[len(self.marks) // 2]:
            mark(self.marks, chunk)
        return self._check_pace(chunk) if self.next >= self.due else None

    def _check_pace(self, chunk: Chunk) -> float | None:
        rate, age = self.layout.rate, (self.next - self.base) / self.layout.rate
        self.due = self.next + round(rate * min(max(_PACE_SECONDS, age), _RAREST_PACE_SECONDS))
        if chunk.time is None:
            return None
        index, time, before = self.pace or (chunk.index, chunk.time, rate)
        shown = (chunk.index - index) / (chunk.time - time) if chunk.time > time else rate
        self.pace = chunk.index, chunk.time, shown
        # A clock that is set shows once. A wrong rate shows twice, and the same both times.
        steady = abs(shown / before - 1) < _PACE_TOLERANCE / 2
        return shown if steady and abs(shown / rate - 1) > _PACE_TOLERANCE else None

    @property
    def _opens(self) -> int:
        """The first index that a window still waits for."""
        if self.phase != "open":
            return self.next
        fed = (track for track in self.tracks.values() if self.base + track.next == self.next)
        return self.base + min((track.begins for track in fed), default=0)

    def _fit(self, chunk: Chunk, reach: int, period: int) -> Match:
        index, stop, rate = chunk.index, chunk.index + chunk.length, self.layout.rate
        elapsed, error = 0.0, None
        if chunk.time is not None and self.last_time is not None:
            elapsed = chunk.time - self.last_time
            error = elapsed - (index - self.last_index) / rate
        fit = Match(self, "follows", abs(index - self.next), error, 0, period)
        if index >= self.next:
            return fit._replace(relation="ahead") if fit.distance else fit
        likeness, same_tail = compare(self.marks, chunk, self.next), self._same_tail(chunk)
        missing = self._missing(index, stop)
        unseen = sum(high - low for low, high in missing) or chunk.length * bool(likeness.unseen)
        proof = likeness.same + PROOF * bool(same_tail)
        relation: Relation = "repeats" if proof >= PROOF else "behind"
        if likeness.other or same_tail is False:
            relation = "clashes" if stop >= self.next else "unlike"
        elif stop > self.next:
            relation = "follows"
        elif missing and missing[0][0] + reach > self._opens < missing[-1][1]:
            relation = "fills" if proof or unseen == chunk.length else relation
        elif not same_tail and index < self.last_index and elapsed > 0 and (error or 0) > 1:
            relation = "unlike"
        return fit._replace(relation=relation, unseen=unseen, proof=proof)

    def _same_tail(self, chunk: Chunk) -> bool | None:
        """None when the chunk does not reach the latest samples."""
        end = (self.next - chunk.index) * 4 * len(self.layout.channels)
        alike = (chunk.layout.channels, chunk.layout.unit) == (
            self.layout.channels,
            self.layout.unit,
        )
        if not (alike and self.tail and end <= len(chunk.data)):
            return None
        return self.tail.endswith(chunk.data[max(0, end - len(self.tail)) : end])

    def _missing(self, low: int, high: int) -> list[tuple[int, int]]:
        return [(max(a, low), min(b, high)) for a, b in self.holes if max(a, low) < min(b, high)]

    def _unwrapped(self, chunk: Chunk, period: int) -> Chunk:
        if not period:
            return chunk
        turns = max(0, round((self.next - chunk.index) / period))
        return replace(chunk, index=chunk.index + turns * period)
