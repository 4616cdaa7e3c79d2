"""The recordings that one stream has sent under one name, and which of them a chunk belongs to.

A chunk that fits none is held as a stray, with those that follow it. Once strays have nearly made a
window, and are no repeat, they become a recording of their own. Otherwise they are counted.
"""

from typing import TypeAlias

import msgspec

from physiostream.model.errors import UserError
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.windowing import notices
from physiostream.stream.windowing.intake import PROOF, Intake, Match
from physiostream.stream.windowing.routes import same_rate

News: TypeAlias = list[notices.Notice | Intake]
"""What there is to report, and the recordings whose counts or phase have changed."""

MAX_JUMP_SECONDS = 86_400
# A longer jump that `time` does not share is believed only when the chunks go on from there.
_BELIEVED_JUMP_SECONDS = 300
_MOST_HELD_CHUNKS = 512
_MOST_HELD_BYTES = 1_000_000
_REPEAT = ("repeats", "behind", "fills")
_RANKS = {"follows": 0, "fills": 1, "repeats": 1, "ahead": 2, "behind": 2}


class Stray(msgspec.Struct, gc=False):
    intake: Intake
    like: list[str]
    """The recordings that these samples do not contradict, and so may be a repeat of."""
    chunks: list[Chunk] = msgspec.field(default_factory=list)
    held: int = 0
    let_go: int = 0
    """Samples before those held, which had not shown themselves to be new."""
    unseen: int = 0
    """How many lie in those recordings' holes."""
    proof: int = 0
    passed: int = 0
    """Samples that have gone to recordings since the last stray chunk."""

    @property
    def is_repeat(self) -> bool:
        return bool(self.like) and not self.unseen


class Lineage(msgspec.Struct, gc=False):
    stream: str
    name: str
    intakes: list[Intake]
    """The last few recordings, the one that was fed last first."""
    restarts: int = 0
    stray: Stray | None = None
    weight: int = 0

    @property
    def is_open(self) -> bool:
        return bool(self.stray) or any(intake.phase == "open" for intake in self.intakes)

    def next_name(self) -> str:
        self.restarts += 1
        return f"{self.name}~{self.restarts}"

    def place(self, chunk: Chunk, blank: Intake, window: int, news: News) -> list[Chunk]:
        """Return the chunks that `intakes[0]` is to take now.

        `blank` is the recording that the chunk would begin, and `window` the samples in a window.
        """
        window = min(window, _MOST_HELD_BYTES // (4 * len(chunk.layout.channels)))
        if not self.intakes:
            self.intakes.append(blank)
            return [chunk]
        fits = [intake.fit(chunk, window) for intake in self.intakes]
        like = [fit for fit in fits if fit.relation in _REPEAT]
        stray, best = self.stray, self._choose(chunk, fits, like, window)
        if stray and best and best.intake is stray.intake:
            if best.relation == "repeats" and not best.unseen:
                self.intakes[0].count("repeated", chunk.length)
                return []
        elif best and (best.relation in ("follows", "ahead", "fills") or _ends(best, chunk)):
            if stray:
                stray.passed += chunk.length
                stray.proof += best.proof * (chunk.index == stray.intake.next)
                if stray.passed > 2 * window or (chunk.end and stray.like):
                    self.settle(None, news)
            return self._give(best, [chunk], news)
        elif _jump_seconds(fits[0]) > MAX_JUMP_SECONDS and not like:
            raise UserError(
                "absurd index: it jumps over a day ahead, and `time` does not; "
                "start a new recording if that is meant"
            )
        elif best and stray and not stray.is_repeat and not best.unseen:
            blank.last_index, name = chunk.index, best.intake.recording
            self._count(Stray(blank, [name], held=chunk.length, proof=best.proof), None, news)
            return []
        elif chunk.data or _jump_seconds(fits[0]):
            self.settle(chunk, news)
            stray = self.stray = Stray(blank, [fit.intake.recording for fit in like])
        else:
            return []
        like = [fit for fit in like if fit.intake.recording in stray.like]
        stray.like = [fit.intake.recording for fit in like]
        stray.unseen += min((fit.unseen for fit in like), default=0)
        stray.proof += max((fit.proof for fit in like), default=0)
        stray.intake.seen = blank.seen
        return self._hold(stray, chunk, window, news)

    def settle(self, after: Chunk | None, news: News) -> None:
        """Give up the strays, and count them. `after` is the chunk that takes their place."""
        stray, self.stray = self.stray, None
        if stray:
            self._count(stray, after, news)

    def _choose(
        self, chunk: Chunk, fits: list[Match], like: list[Match], window: int
    ) -> Match | None:
        stray, latest = self.stray, fits[0]
        options = [
            fit
            for fit in fits
            if fit.relation in _RANKS
            and not (fit.relation == "ahead" and fit.intake.superseded)
            and _jump_seconds(fit) <= _BELIEVED_JUMP_SECONDS
        ]
        if stray:
            own = stray.intake.fit(chunk, window)
            latest = latest if stray.like else own
            still_like = any(fit.intake.recording in stray.like for fit in like)
            # A sender that went back a little has caught up.
            back = stray.like and any(
                fit.relation == "fills" or (fit.relation == "follows" and not still_like)
                for fit in fits
            )
            near = own.distance <= window + chunk.length
            if own.relation in _RANKS and own.relation != "behind" and near and not back:
                options.insert(0, own)
        if latest.relation == "clashes":
            # Two senders at one index cannot be told apart, unless their clocks do it.
            options = [
                fit
                for fit in options
                if fit.relation in _REPEAT or (latest.off_clock and not fit.off_clock)
            ]
        return min(options, key=_preference, default=None)

    def _hold(self, stray: Stray, chunk: Chunk, window: int, news: News) -> list[Chunk]:
        if rest := stray.intake.sift(chunk)[1]:
            stray.intake.extend(rest, 4 * len(rest.layout.channels))
        stray.chunks.append(chunk)
        stray.held, stray.passed = stray.held + chunk.length, 0
        new = stray.unseen if stray.like else stray.held
        full = len(stray.chunks) >= _MOST_HELD_CHUNKS
        if new >= 0.9 * window or ((chunk.end and not stray.like) or (full and new == stray.held)):
            return self._adopt(stray, window, news)
        if chunk.end:
            self.settle(None, news)
        elif full or stray.held - stray.chunks[0].length >= 2 * window:
            oldest = stray.chunks.pop(0).length
            stray.held, stray.let_go = stray.held - oldest, stray.let_go + oldest
        return []

    def _adopt(self, stray: Stray, window: int, news: News) -> list[Chunk]:
        """Let the strays go on with a recording that they are ahead of, or begin one."""
        self.stray, first, latest = None, stray.chunks[0], self.intakes[0]
        stray.held = stray.unseen = 0
        self._count(stray, None, news)
        fits = [
            intake.fit(first, window, new=True) for intake in self.intakes if not intake.superseded
        ]
        if onward := [fit for fit in fits if fit.relation in ("follows", "ahead")]:
            return self._give(min(onward, key=_preference), stray.chunks, news)
        overlaps = latest.phase == "open" and latest.last_index <= first.index
        if overlaps and latest.fit(first, window).relation == "clashes":
            news.append(notices.misfit(latest, first, 0))
        base = 0 if same_rate(first.layout.rate, latest.layout.rate) else first.index
        was = stray.intake
        intake = Intake(self.stream, self.next_name(), first.layout, base, base)
        intake.began, intake.offset, intake.first_seen = first.time, was.offset, was.first_seen
        for earlier in () if stray.like else self.intakes:
            earlier.superseded = True
        self.intakes.insert(0, intake)
        return stray.chunks

    def _give(self, fit: Match, chunks: list[Chunk], news: News) -> list[Chunk]:
        intake = fit.intake
        if intake.superseded and fit.relation == "follows" and chunks[0].data:
            intake.superseded = False
            news.append(notices.two_senders(intake))
        intake.period = fit.period
        self.intakes = [intake, *(other for other in self.intakes if other is not intake)]
        return chunks

    def _count(self, stray: Stray, after: Chunk | None, news: News) -> None:
        intake = next((one for one in self.intakes if one.recording in stray.like), self.intakes[0])
        late = min(stray.unseen, stray.held + stray.let_go) if stray.like else 0
        rest, repeated = stray.held + stray.let_go - late, stray.like and stray.proof >= PROOF
        intake.count("late", late)
        intake.count("repeated" if repeated else "unplaced", rest)
        news += [intake, notices.late(intake, late)] if late else [intake]
        if rest and not repeated:
            news.append(notices.misfit(stray.intake, after, rest))


def _preference(fit: Match) -> tuple[bool, int, int]:
    doubtful = fit.relation == "behind" and fit.intake.superseded
    return (
        fit.off_clock,
        _RANKS[fit.relation] + doubtful,
        fit.distance * (fit.relation != "follows"),
    )


def _jump_seconds(fit: Match) -> float:
    """How far a chunk is ahead, less what its `time` accounts for."""
    if fit.relation != "ahead":
        return 0
    seconds = fit.distance / fit.intake.layout.rate
    return seconds if fit.clock_error is None else max(0, min(seconds, -fit.clock_error))


def _ends(fit: Match, chunk: Chunk) -> bool:
    """Whether a chunk repeats an open recording's last samples, and now ends it."""
    return chunk.end and fit.distance == chunk.length and fit.intake.phase == "open"
