"""The pure core in one object: chunks in, labels out, with no Kafka, clock or file."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from physiostream.model.engine import Engine
from physiostream.stream.labelling.classifier import Classifier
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
        return list(self._label(jobs))

    def run(self, chunks: Iterable[Chunk], stream: str = "offline") -> Iterator[Label]:
        """Label a whole recording, in full batches."""
        waiting: list[Job] = []
        for chunk in chunks:
            waiting += self.cut(chunk, stream)
            size = _batch_size(waiting)
            if ready := len(waiting) // size * size:
                yield from self._label(waiting[:ready])
                del waiting[:ready]
        yield from self._label(waiting)

    def _cut(self, chunk: Chunk, stream: str, now: float) -> tuple[list[Job], News]:
        self.windower.push(stream, chunk, now)
        return self.labelling.follow(self.windower.take()), self.windower.take_news()

    def _label(self, jobs: Sequence[Job]) -> Iterator[Label]:
        size = _batch_size(jobs)
        for at in range(0, len(jobs), size):
            for outcome in self.classifier.label(jobs[at : at + size]):
                yield outcome.label


def _batch_size(jobs: Sequence[Job]) -> int:
    largest = len(jobs[-1].window.raw) if jobs else 0
    return min(BATCH, 1 + _BATCH_BYTES // (1 + largest))
