"""When a partition's state is saved, and how it is taken up again. `pipeline.py` has the order."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError

from physiostream.stream.kafka.reader import Reader
from physiostream.stream.labelling.classifier import Classifier
from physiostream.stream.messages.records import CHECKPOINT_SECONDS
from physiostream.stream.signals.kinds import kinds
from physiostream.stream.windowing.windower import Windower
from physiostream.stream.worker.checkpoint import Checkpoint, encode_checkpoint
from physiostream.stream.worker.partition import Partition
from physiostream.stream.worker.reports import report
from physiostream.stream.worker.settings import Settings
from physiostream.stream.worker.store import Store

log = logging.getLogger(__name__)

Commit: TypeAlias = Callable[[dict[TopicPartition, int]], Awaitable[None]]

_COMMIT_SECONDS = 10
# A partition's checkpoints come at least a second apart, and as often as this bandwidth allows.
_BYTES_A_SECOND = 40_000
_READERS = 4


class Checkpointer:
    def __init__(self, settings: Settings, classifier: Classifier, store: Store) -> None:
        self._settings, self._store = settings, store
        self._tasks, self._models = classifier.tasks, classifier.models
        topic = settings.kafka.topic("labels")
        self._labels = topic, store.partitions(topic)

    def due(self, partitions: Iterable[Partition]) -> list[Partition]:
        """Return those to checkpoint now: all that are small, but only one large one."""
        now, due, size = time.monotonic(), [], 0
        for partition in sorted(partitions, key=lambda each: each.checkpoint_time):
            held = partition.checkpoint_bytes
            # Each holds the labels up for a moment, so they must not all fall due together.
            longest = CHECKPOINT_SECONDS - partition.place.partition % 16 / 2
            interval = min(max(1, held / _BYTES_A_SECOND), longest)
            # Senders to the embedded broker wait for commits, since it holds so little.
            enough = 1_000_000 if self._settings.kafka.embedded else max(16_000_000, 10 * held)
            ripe = partition.bytes_since >= enough or now - partition.checkpoint_time >= interval
            if partition.changed and ripe and size < 1_000_000:
                size += held
                # A large one settles a fetch earlier, so that labels wait twice and briefly.
                if held < 1_000_000 or partition.settled:
                    due.append(partition)
                    partition.settled = False
                else:
                    partition.windowing()
                    partition.settled = True
        return due

    def save(self, partitions: Sequence[Partition], commit: Commit) -> Awaitable[None]:
        """Capture the state now. Awaiting the result stores it, and then commits."""
        blobs, offsets, states = [], {}, []
        for partition in partitions:
            offset = offsets[partition.place] = partition.offset
            state = partition.windowing(), partition.labelling, partition.stored
            topic = partition.topic_id, partition.siblings
            blobs.append(encode_checkpoint(Checkpoint(offset, *state, partition.ledger, *topic)))
            partition.note_progress()
            states += self.changed_states(partition)
            partition.checkpoint_bytes, partition.bytes_since = len(blobs[-1]), 0
            partition.checkpoint_time, partition.stirred = time.monotonic(), False

        def write() -> list[list[bytes]]:
            # What has closed is reported once, so that must be safe before the checkpoint is.
            self._store.report(states)
            self._store.flush()
            keys = [self._store.write(p.name, p.place.partition, blobs.pop(0)) for p in partitions]
            self._store.flush()
            return keys

        return self._store_and_commit(partitions, write, offsets, commit)

    def changed_states(self, partition: Partition) -> list[tuple[bytes, bytes | None]]:
        """Return the records that `recordings` is owed. Each is given once."""
        changes = report(partition, self._models, self._labels)
        return [(key.encode(), msgspec.json.encode(one) if one else None) for key, one in changes]

    def restore(self, committed: dict[TopicPartition, int | None]) -> list[Partition]:
        """Return each partition as its checkpoint left it. This blocks on the broker."""

        def restore_some(places: list[TopicPartition]) -> list[Partition]:
            with Reader(self._settings.kafka) as reader:
                return [self._restore(reader, place, committed[place]) for place in places]

        # The time goes in round trips, so a few readers side by side shorten a hand-over.
        shares = [list(committed)[at::_READERS] for at in range(min(_READERS, len(committed)))]
        with ThreadPoolExecutor(_READERS) as pool:
            return [partition for some in pool.map(restore_some, shares) for partition in some]

    async def _store_and_commit(
        self,
        partitions: Sequence[Partition],
        write: Callable[[], list[list[bytes]]],
        offsets: dict[TopicPartition, int],
        commit: Commit,
    ) -> None:
        written, deposed = await asyncio.to_thread(write), False
        try:
            await asyncio.wait_for(commit(offsets), _COMMIT_SECONDS)
        except (KafkaError, TimeoutError) as error:
            log.warning("A commit failed (%s); its work may be done again", type(error).__name__)
            # Only these say for certain that the commit did not land. After any other failure the
            # offsets may have moved, and the new checkpoint is the one that reaches them.
            deposed = isinstance(error, CommitFailedError | IllegalStateError)
        else:
            for partition in partitions:
                partition.committed = offsets[partition.place]
                partition.commit_time = time.monotonic()
        for partition, keys in zip(partitions, written, strict=True):
            if not deposed:
                keys, partition.stored = partition.stored, keys
            self._store.delete(partition.name, partition.place.partition, keys)
        await asyncio.to_thread(self._store.flush)

    def _restore(self, reader: Reader, place: TopicPartition, committed: int | None) -> Partition:
        name = place.topic.removeprefix(self._settings.kafka.prefix)
        saved, keys = self._store.load(reader, name, place.partition, committed)
        if committed and not saved:
            log.error("%s-%d has lost its checkpoint; its open windows become gaps", *place)
        tasks = [task for task in self._tasks if task.topic == name]
        default, limits = kinds()[name].default_task, self._settings.limits
        saved = saved or Checkpoint(committed or 0)
        return Partition(
            place=place,
            name=name,
            windower=Windower(tasks, default, limits, saved.windowing),
            labelling=saved.labelling,
            ledger=saved.ledger,
            offset=saved.offset,
            committed=committed or 0,
            stored=keys,
            topic_id=saved.topic_id,
            siblings=saved.siblings,
        )
