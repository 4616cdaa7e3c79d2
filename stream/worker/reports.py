"""A partition's changes, as records of the `recordings` topic."""

from collections import Counter
from collections.abc import Iterator, Mapping

from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.messages.records import (
    Bookmark,
    CorrectionsHeld,
    Loss,
    RecordingState,
    track_id,
)
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.worker.partition import Partition


def report(
    partition: Partition, models: Mapping[str, str], labels: tuple[str, int]
) -> Iterator[tuple[str, RecordingState | None]]:
    """Yield each key that has changed, with its value. `labels` is a topic and its size."""
    changes = partition.take_changes()
    for stream, intakes in changes.forgotten.items():
        yield track_id(stream, "", partition.name), None
        for intake in intakes:
            yield from ((track_id(stream, intake.recording, task), None) for task in intake.tracks)
    for stream, account in changes.accounts.items():
        state = RecordingState(
            stream=stream,
            last_seen=account.last.time or 0.0,
            dropped={"refused": account.refused} if account.refused else {},
            rejections=account.count,
            last_rejection=account.last,
        )
        yield track_id(stream, "", partition.name), state
    for intake in changes.recordings.values():
        number = murmur2_partition(intake.stream.encode(), labels[1])
        for task in intake.tracks:
            state = _state(partition, intake, task)
            state.model = models.get(task)
            state.labels = Bookmark(labels[0], number, None, intake.first_seen)
            yield track_id(intake.stream, intake.recording, task), state


def _state(partition: Partition, intake: Intake, task: str) -> RecordingState:
    track, rate, origin = intake.tracks[task], intake.layout.rate, intake.origin
    unfinished: dict[Loss, int] = {"unfinished": track.unfinished} if track.unfinished else {}
    state = RecordingState(
        stream=intake.stream,
        recording=intake.recording,
        task=task,
        state=intake.phase,
        rate=rate,
        first_index=intake.base,
        counter=intake.period,
        first_time=intake.began,
        last_time=None if origin is None else round(origin + (intake.next - intake.base) / rate, 3),
        first_seen=intake.first_seen,
        last_seen=intake.seen,
        windows=track.window,
        taken=intake.taken - track.unfinished,
        waiting=track.waiting,
        dropped=intake.dropped | unfinished,
        samples=Bookmark(
            partition.place.topic, partition.place.partition, intake.offset, intake.first_seen
        ),
    )
    for lineage in partition.windower.lineages(intake.stream):
        if lineage.stray and lineage.intakes[0] is intake:
            state.held = lineage.stray.held + lineage.stray.let_go
    if account := partition.ledger.accounts.get(intake.stream):
        state.rejections, state.last_rejection = account.count, account.last
    if held := partition.labelling.corrections.get((intake.stream, task)):
        windows = [(atom.recording, atom.window, atom.label, atom.model) for atom in held.atoms]
        counts = Counter(atom.model for atom in held.atoms)
        state.corrections = CorrectionsHeld(held.revision, counts, windows)
    return state
