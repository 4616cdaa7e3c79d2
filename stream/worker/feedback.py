"""Turn corrections into edits, and put each in the log where its stream's chunks are."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

import msgspec
from confluent_kafka import Message

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.kafka.hashing import usual_partitions
from physiostream.stream.kafka.reader import Reader, offset_of, time_of
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages import edits, records
from physiostream.stream.messages.chunk import check_version, stream_id
from physiostream.stream.messages.edits import Edit, PersonalAtom, encode_edit
from physiostream.stream.messages.records import Correction, Rejection
from physiostream.stream.worker.history import History, PastWindow
from physiostream.stream.worker.partition import Partition
from physiostream.stream.worker.settings import Settings

log = logging.getLogger(__name__)

_MAX_BYTES = 4096


class Router:
    """Runs in a thread and a consumer group of its own, so a slow search delays no label."""

    def __init__(self, settings: Settings, tasks: Iterable[Task], stop: threading.Event) -> None:
        self._kafka, self._stop = settings.kafka, stop
        self._tasks = {task.name: task for task in tasks}
        self._writer = Writer(settings.kafka, timeout=settings.stall_seconds)
        self._partitions = cache(self._writer.partitions)

    def run(self) -> None:
        kafka = self._kafka
        with (
            Reader(kafka, group=kafka.feedback_group, wait_ms=100) as feedback,
            Reader(kafka) as reader,
        ):
            for name in ("feedback", "history"):
                self._writer.partitions(kafka.topic(name))
            feedback.join(kafka.topic("feedback"))
            while not self._stop.is_set():
                messages = feedback.poll(0.2)
                while messages and not self._stop.is_set():
                    try:
                        self._route_all(reader, messages)
                        feedback.commit(messages)
                        break
                    except OSError:
                        log.warning("The broker is not answering; a correction waits for it")
                        self._stop.wait(1)

    def _route_all(self, reader: Reader, messages: list[Message]) -> None:
        """A stream's corrections share one search, and the stream with the fewest goes first."""
        by_stream = defaultdict(list)
        for message in messages:
            by_stream[message.key()].append(message)
        topic, began = self._kafka.topic("history"), time.monotonic()

        @lru_cache(maxsize=2)
        def history(stream: str, wait: float) -> History:
            self._stop.wait(began + wait - time.monotonic())
            return History(reader, topic, self._writer.partitions(topic), stream)

        self._partitions.cache_clear()
        for own in sorted(by_stream.values(), key=len):
            for message in own:
                self._route(history, message)
            self._writer.flush()

    def _route(self, history: Callable[[str, float], History], message: Message) -> None:
        stream = None
        try:
            stream = stream_id(message.key())
            correction, task = self._read(message.value() or b"")
            correcting = correction.action == "correct"
            entry = self._look_up(history, stream, correction) if correcting else None
        except UserError as error:
            where = message.topic() or "", message.partition() or 0, offset_of(message)
            rejection = Rejection(str(error), stream, *where, time=time_of(message))
            key = message.key() if stream else None
            self._writer.send(self._kafka.topic("rejected"), key, msgspec.json.encode(rejection))
        else:
            self._forward(stream.encode(), task, correction, entry)

    def _read(self, value: bytes) -> tuple[Correction, Task]:
        if len(value) > _MAX_BYTES:
            raise UserError(f"the correction has {len(value)} bytes; the limit is {_MAX_BYTES}")
        try:
            correction = msgspec.json.decode(value, type=Correction)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise UserError(f"not a valid correction: {error}") from None
        check_version("correction", correction.version, records.VERSION)
        task = self._tasks.get(correction.task)
        if task is None:
            raise UserError(
                f"unknown task {correction.task!r}: use one of {', '.join(self._tasks)}"
            )
        if correction.action == "correct" and correction.label not in task.classes:
            raise UserError(
                f"unknown label {correction.label!r}: {task.name} has {', '.join(task.classes)}"
            )
        if correction.action != "erase" and correction.window is None:
            raise UserError("a correction needs the number of its window")
        return correction, task

    def _look_up(
        self, history: Callable[[str, float], History], stream: str, correction: Correction
    ) -> PastWindow:
        where = correction.recording, correction.task, correction.window or 0
        # A label can reach its reader a moment before the history has its window.
        entry = history(stream, 0).find(*where) or history(stream, 0.1).find(*where)
        if entry is None:
            raise UserError(
                f"window {records.label_id(stream, *where)} is too old or unknown: only windows "
                "of the last hour that passed the signal checks can be corrected"
            )
        return entry

    def _forward(
        self, key: bytes, task: Task, correction: Correction, entry: PastWindow | None
    ) -> None:
        topic = self._kafka.topic(task.topic)
        count = self._partitions(topic)
        made = (entry.model, entry.signature) if entry else ("", b"")
        window = correction.recording, correction.window or 0
        atom = PersonalAtom(*window, correction.label or "", *made)
        edit = encode_edit(Edit(correction.action, task.name, atom, edits.VERSION))
        # The stream's next recording may come from a client that hashes its key the other way.
        partitions = {entry.partition, *usual_partitions(key, count)} if entry else None
        for partition in partitions or range(count):
            self._writer.send(topic, key, edit, partition)


def passed_on(partition: Partition, count: int) -> Iterator[tuple[bytes, bytes, int]]:
    """Yield each correction's key and edit, with a partition where its stream may now be."""
    for held in partition.labelling.corrections.values():
        key = held.stream.encode()
        for number in usual_partitions(key, count) - {partition.place.partition}:
            for atom in held.atoms:
                yield key, encode_edit(Edit("correct", held.task, atom, edits.VERSION)), number
