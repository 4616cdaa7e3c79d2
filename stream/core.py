"""The pure core in one object: chunks in, labels out, with no Kafka, clock or file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from physiostream.model.task import DEFAULT_TASKS
from physiostream.stream.labelling.labeller import Labeller
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.records import Label
from physiostream.stream.windowing.windower import Window, Windower

if TYPE_CHECKING:
    from physiostream.model.engine import Engine

BATCH = 256


class Core:
    """The worker's two stages, windowing and labelling, joined directly."""

    def __init__(
        self, engines: Sequence["Engine"], *, evidence: bool = False, embeddings: bool = False
    ) -> None:
        self.labeller = Labeller(engines, evidence=evidence, embeddings=embeddings)
        default = engines[0].task.name if len(engines) == 1 else DEFAULT_TASKS["eeg"]
        self.windower = Windower(self.labeller.tasks, default)

    def push(self, chunk: Chunk, stream: str = "offline") -> list[Label]:
        """Return the labels of the windows that this chunk completes."""
        return list(self._label(self.windower.push(stream, chunk)))

    def run(self, chunks: Iterable[Chunk], stream: str = "offline") -> Iterator[Label]:
        """Label a whole recording, in full batches."""
        waiting: list[Window] = []
        for chunk in chunks:
            waiting += self.windower.push(stream, chunk)
            if ready := len(waiting) // BATCH * BATCH:
                yield from self._label(waiting[:ready])
                del waiting[:ready]
        yield from self._label(waiting)

    def _label(self, windows: Sequence[Window]) -> Iterator[Label]:
        for at in range(0, len(windows), BATCH):
            for outcome in self.labeller.label(windows[at : at + BATCH]):
                yield outcome.label
