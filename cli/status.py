"""`physiostream status`"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator

from physiostream.api.writer import clock, json_line
from physiostream.cli.options import add_kafka_options, kafka_from
from physiostream.replay.files.bout_table import printable
from physiostream.stream.client import Client
from physiostream.stream.kafka.survey import Survey
from physiostream.stream.messages.records import RecordingState

_ROW = "{:<16} {:<24} {:<12} {:<9} {:>9} {:>8} {:>10}  {}"
_HEAD = ("stream", "recording", "task", "state", "silent", "windows", "samples", "dropped")
_MOST_RECORDINGS = 10
_CURES = {
    "gap": "over 2% of the samples are missing: check the link, and that `index` counts samples",
    "flat": "the signal is flat: check the contact, and the unit",
    "clipped": "the amplifier is at its limits: check the contact, and lower the gain",
    "noisy": "the signal is noise or hum: check the contact",
    "unfamiliar": "the signal is unlike what the model knows: check the unit and the channel",
    "unworn": "the sensor has not moved for an hour: check that it is worn",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stream", nargs="?", help="say why this stream gets no labels, if so")
    parser.add_argument("--format", choices=("table", "json"), default="table")
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    with Client(kafka_from(args)) as client:
        found = client.status(args.stream)
    if args.format == "json":
        print(json_line(found))
        return
    lines = [*_workers(found), *_table(found, args.stream), *_rejections(found)]
    if args.stream is not None:
        lines += [*_arrivals(found, args.stream), *_labels(found), *_corrections(found)]
    print(*map(printable, lines), sep="\n")


def _ago(moment: float) -> str:
    return clock(max(0, time.time() - moment))


def _workers(found: Survey) -> Iterator[str]:
    if not found.workers:
        yield "No worker is running: start `physiostream worker`."
    for beat in found.workers:
        yield f"Worker {beat.worker}: {beat.partitions} partitions, {beat.lag} records behind."
    if models := {model for beat in found.workers for model in beat.models.values()}:
        yield f"Models: {', '.join(sorted(models))}."


def _latest(found: Survey) -> list[RecordingState]:
    """Return the last recording of each stream and task."""
    return list({(s.stream, s.task): s for s in found.recordings if s.recording}.values())


def _table(found: Survey, stream: str | None) -> Iterator[str]:
    states = [state for state in found.recordings if state.recording]
    shown = states[-_MOST_RECORDINGS:]
    if stream is None:
        shown = sorted(_latest(found), key=lambda state: state.stream)
    if shown:
        yield from ("", _ROW.format(*_HEAD))
    for one in shown:
        dropped = ", ".join(f"{count} {why}" for why, count in one.dropped.items()) or "-"
        counts = _ago(one.last_seen), one.windows, one.taken, dropped
        yield _ROW.format(one.stream, one.recording, one.task, one.state, *counts)
    if len(states) > len(shown):
        yield f"{len(states) - len(shown)} earlier recordings are in --format json."
    yield ""


def _rejections(found: Survey) -> Iterator[str]:
    for state in found.recordings:
        if not state.recording and state.last_rejection:
            when = f"{state.rejections} rejections, the last {_ago(state.last_seen)} ago"
            yield f"{state.stream}: {when}: {state.last_rejection.reason}"


def _arrivals(found: Survey, stream: str) -> Iterator[str]:
    if found.last_chunk is None and not found.recordings:
        yield (
            f"Nothing has come from {stream!r} lately: check that the device sends it as the key, "
            "to this broker and topic prefix."
        )
    elif found.last_chunk is not None:
        yield f"Its last chunk came {_ago(found.last_chunk)} ago."
        read_to = max((state.last_seen for state in found.recordings), default=0)
        if found.last_chunk > read_to + 1 and not found.workers:
            yield "Its chunks wait in Kafka, and will be labelled when a worker runs."
    for state in _latest(found):
        if state.held:
            yield f"{state.held} samples fit no recording so far, and wait for more to follow them."
        if state.state == "open" and not state.windows:
            seconds = state.waiting / (state.rate or 1)
            yield f"{state.task} has {seconds:.1f} s of samples, which is not yet a window."


def _labels(found: Survey) -> Iterator[str]:
    for task, last in {label.task: label for label in found.labels}.items():
        statuses = Counter(label.status for label in found.labels if label.task == task)
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        verdict = f"is {last.label}" if last.label else f"has no label: {_CURES[last.status]}"
        yield f"Latest {task} records: {counts}. The last, window {last.window}, {verdict}."


def _corrections(found: Survey) -> Iterator[str]:
    for state in _latest(found):
        served = {beat.models.get(state.task or "") for beat in found.workers} or {state.model}
        ids = {(model or "").partition("+")[0] for model in served}
        for model, count in state.corrections.models.items() if state.corrections else ():
            if model in ids:
                yield f"{count} {state.task} corrections are in force."
            else:
                yield (
                    f"{count} {state.task} corrections are dormant: they were made under {model}, "
                    "which is not served. Serve it again, or correct new windows."
                )
