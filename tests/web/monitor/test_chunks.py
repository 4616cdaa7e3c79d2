"""Finding a window's samples among the chunks."""

from types import SimpleNamespace

from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.records import Bookmark, RecordingState
from physiostream.stream.messages.source import Source
from physiostream.web.monitor.chunks import Published, RecordedChunks
from support.records import label


def test_a_report_that_comes_during_a_search_does_not_make_samples_look_deleted():
    fields = {"stream": "bed-1", "recording": "night", "last_seen": 0, "dropped": {}}
    states = [RecordingState(**fields)]

    def held(*_):
        states.append(RecordingState(**fields, windows=1, samples=Bookmark("eeg", 0, 0, 0)))
        return range(0)

    chunks = RecordedChunks(Kafka(), "eeg", None, lambda: states[-1])
    reader, record = SimpleNamespace(held=held), Published(label(), Source(0, 0, 0, True), 0)
    assert chunks.around(reader, record).startswith("Waiting for a worker")
    assert chunks.around(reader, record).startswith("Kafka has deleted")
