"""Turn corrections into edits, and put each in the log where its stream's chunks are."""

import logging
import threading
from collections.abc import Iterable
from contextlib import closing

import msgspec
from confluent_kafka import KafkaException, Message

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.kafka.hashing import crc32_partition, murmur2_partition
from physiostream.stream.kafka.reader import Reader, offset_of, open_consumer
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages import edits as corrections
from physiostream.stream.messages import records as messages
from physiostream.stream.messages.chunk import check_version, stream_id
from physiostream.stream.messages.edits import Edit, PersonalAtom, encode_edit
from physiostream.stream.messages.records import Correction, Rejection
from physiostream.stream.worker.group import SESSION_SECONDS
from physiostream.stream.worker.history import Entry, History
from physiostream.stream.worker.settings import Settings

log = logging.getLogger(__name__)

_MAX_BYTES = 4096


class Router:
    """Runs in a thread and a consumer group of its own, so a slow search delays no label."""

    def __init__(self, settings: Settings, tasks: Iterable[Task], stop: threading.Event) -> None:
        self._kafka, self._stop = settings.kafka, stop
        self._tasks = {task.name: task for task in tasks}
        self._writer = Writer(settings.kafka, timeout=settings.stall_seconds)

    def run(self) -> None:
        kafka = self._kafka
        consumer = open_consumer(
            kafka,
            group_id=kafka.feedback_group,
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            fetch_wait_max_ms=100,
            allow_auto_create_topics=True,
        )
        with closing(consumer), closing(Reader(kafka)) as reader:
            topic = kafka.topic("history")
            history = History(reader, topic, self._writer.partitions(topic))
            self._writer.partitions(kafka.topic("feedback"))
            consumer.subscribe([kafka.topic("feedback")])
            while not self._stop.is_set():
                message = consumer.poll(0.2)
                if message is None:
                    continue
                if error := message.error():
                    if error.fatal() or "AUTHORIZATION" in error.name():
                        raise UserError(f"cannot read {kafka.topic('feedback')}: {error.str()}")
                    continue
                while not self._stop.is_set():
                    try:
                        self._route(history, message)
                        consumer.commit(message=message, asynchronous=True)
                        break
                    except (KafkaException, OSError):
                        log.warning("The broker is not answering; a correction waits for it")
                        self._stop.wait(1)

    def _route(self, history: History, message: Message) -> None:
        stream = None
        try:
            stream = stream_id(message.key())
            correction, task = self._read(message.value() or b"")
            correcting = correction.action == "correct"
            entry = self._look_up(history, stream, correction) if correcting else None
        except UserError as error:
            where = message.topic() or "", message.partition() or 0, offset_of(message)
            rejection = msgspec.json.encode(Rejection(str(error), stream, *where))
            self._writer.send(
                self._kafka.topic("rejected"), message.key() if stream else None, rejection
            )
        else:
            self._forward(stream.encode(), task, correction, entry)
        self._writer.flush()

    def _read(self, value: bytes) -> tuple[Correction, Task]:
        if len(value) > _MAX_BYTES:
            raise UserError(f"the correction has {len(value)} bytes; the limit is {_MAX_BYTES}")
        try:
            correction = msgspec.json.decode(value, type=Correction)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise UserError(f"not a valid correction: {error}") from None
        check_version("correction", correction.version, messages.VERSION)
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

    def _look_up(self, history: History, stream: str, correction: Correction) -> Entry:
        where = stream, correction.recording, correction.task, correction.window or 0
        # A label can reach its reader a moment before the history has its window.
        entry = history.find(*where)
        if entry is None and not self._stop.wait(0.1):
            entry = history.find(*where)
        if entry is None:
            raise UserError(
                f"window {messages.label_id(*where)} is too old or unknown: only windows of the "
                "last hour that passed the signal checks can be corrected"
            )
        return entry

    def _forward(self, key: bytes, task: Task, correction: Correction, entry: Entry | None) -> None:
        topic = self._kafka.topic(task.topic)
        count = self._writer.partitions(topic)
        made = (entry.model, entry.embedding) if entry else ("", b"")
        window = correction.recording, correction.window or 0
        atom = PersonalAtom(*window, correction.label or "", *made)
        edit = encode_edit(Edit(correction.action, task.name, atom, corrections.VERSION))
        # The stream's next recording may come from a client that hashes its key the other way.
        homes = (
            {entry.partition, murmur2_partition(key, count), crc32_partition(key, count)}
            if entry
            else None
        )
        for partition in homes or range(count):
            self._writer.send(topic, key, edit, partition)
