"""The pure core in one object: chunks in, labels out, with no Kafka, clock or file."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from physiostream.model.engine import Engine
from physiostream.stream.labelling.classifier import Begun, Classifier
from physiostream.stream.labelling.state import Job, LabellingState, StreamEdit
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.edits import Edit
from physiostream.stream.messages.records import Label
from physiostream.stream.windowing.lineage import News
from physiostream.stream.windowing.notices import Notice
from physiostream.stream.windowing.windower import Windower

log = logging.getLogger(__name__)

BATCH = 256
_BATCH_BYTES = 16_000_000
_FEW_BATCHES = 6


class Core:
    """The worker's two stages, windowing and labelling, joined directly."""

    def __init__(
        self,
        engines: Sequence[Engine],
        *,
        evidence: bool = False,
        embeddings: bool = False,
    ) -> None:
        """Chunks that name no task get the first engine's."""
        self.classifier = Classifier(engines, evidence=evidence, embeddings=embeddings)
        self.windower = Windower(self.classifier.tasks, engines[0].task.name)
        self.labelling = LabellingState()

    def cut(self, chunk: Chunk, stream: str = "offline", now: float = 0.0) -> list[Job]:
        """Return the windows that this chunk completes, for `classifier` to label."""
        return self._cut(chunk, stream, now)[0]

    def edit(self, stream: str, edit: Edit) -> None:
        """Change a stream's corrections, for every window that is cut from now on."""
        self.labelling.follow([StreamEdit(stream, edit)])

    def push(self, chunk: Chunk, stream: str = "offline") -> list[Label]:
        """Return the labels of the windows that this chunk completes, and log any loss."""
        jobs, news = self._cut(chunk, stream, 0.0)
        for item in news:
            if isinstance(item, Notice):
                log.warning("%s", item.reason)
        return [done.label for batch in _batches([jobs]) for done in self.classifier.label(batch)]

    def run(self, chunks: Iterable[Chunk], stream: str = "offline") -> Iterator[Label]:
        """Label a whole recording, in full batches."""
        batches = _batches(self.cut(chunk, stream) for chunk in chunks)
        for begun in _ahead(map(self.classifier.begin, batches)):
            yield from (done.label for done in self.classifier.finish(begun))

    def _cut(self, chunk: Chunk, stream: str, now: float) -> tuple[list[Job], News]:
        self.windower.push(stream, chunk, now)
        return self.labelling.follow(self.windower.take()), self.windower.take_news()


def _batches(cuts: Iterable[list[Job]]) -> Iterator[list[Job]]:
    """Regroup jobs into full batches, and then the rest."""
    batch, size = [], 0
    for job in chain.from_iterable(cuts):
        batch.append(job)
        size += len(job.window.raw)
        if len(batch) == BATCH or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _ahead(batches: Iterator[Begun]) -> Iterator[Begun]:
    """In a long recording, a thread reads and checks one batch ahead of the model."""
    yield from islice(batches, _FEW_BATCHES)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while begun := coming.result():
            coming = thread.submit(next, batches, None)
            yield begun
