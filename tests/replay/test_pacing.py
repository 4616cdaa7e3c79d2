import math
import threading
import time

import numpy as np
import pytest

from physiostream.model.manifest import load_task, shipped_tasks
from physiostream.replay.pacing import Feed, play
from physiostream.replay.simulator import simulate
from physiostream.stream.messages.chunk import MAX_MESSAGE_BYTES, encode_binary
from physiostream.training.data.cutting import cut_windows
from support.recordings import ACTIVITY, SLEEP, samples_of


class Timetable(threading.Event):
    """A client, a stop event and a clock on which waiting takes no time."""

    def __init__(self, stop_at=math.inf):
        super().__init__()
        self.now, self.sent, self._stop_at = 0.0, [], stop_at

    def wait(self, seconds):
        self.now += seconds
        return self.now > self._stop_at

    def send(self, stream, chunk, *, topic):
        self.sent.append((self.now, stream, topic, chunk))

    def flush(self):
        self.flushed = len(self.sent)

    def play(self, feeds, **options):
        play(self, feeds, stop=self, clock=lambda: self.now, **options)
        assert self.flushed == len(self.sent)
        return self.sent


def feed(stream, task=SLEEP, seconds=60, **options):
    return Feed(stream, simulate(task).between(0, seconds), task, **options)


@pytest.mark.parametrize("speed", [1, 60])
def test_each_chunk_goes_when_its_last_sample_is_due(speed):
    sent = Timetable().play([feed("a"), feed("b", ACTIVITY, 30)], speed=speed)
    for moment, stream, topic, chunk in sent:
        assert moment == pytest.approx((chunk.index + chunk.length) / chunk.layout.rate / speed)
        assert topic == {"a": "eeg", "b": "accel"}[stream]
    assert [(stream, round(at * speed)) for at, stream, _, c in sent if c.end] == [
        ("b", 30),
        ("a", 60),
    ]


def test_flat_out_never_waits_and_stays_far_below_the_message_limit():
    sent = Timetable().play([feed("a", seconds=3600)], speed=math.inf)
    assert {moment for moment, *_ in sent} == {0}
    assert sum(chunk.length for *_, chunk in sent) == 360_000
    assert max(len(encode_binary(chunk)) for *_, chunk in sent) < MAX_MESSAGE_BYTES / 4


def test_feeds_of_one_stream_follow_each_other_as_new_recordings():
    sent = Timetable().play([feed("a", copies=2), feed("a", copies=2)], speed=60)
    ends = [
        (round(moment), stream, chunk.recording) for moment, stream, _, chunk in sent if chunk.end
    ]
    assert [end[:2] for end in ends] == [(1, "a-1"), (1, "a-2"), (2, "a-1"), (2, "a-2")]
    assert ends[0][2] != ends[2][2]


def test_stopping_ends_the_recording_where_it_stands():
    *_, (_, _, _, last) = Timetable(stop_at=1.05).play([feed("a")])
    assert (last.end, last.index, last.length) == (True, 100, 0)


def test_now_stamps_the_present():
    before = time.time()
    first, second, *_ = (chunk for *_, chunk in Timetable().play([feed("a")], now=True))
    assert before <= first.time <= time.time()
    assert second.time - first.time == pytest.approx(0.1, abs=1e-5)


@pytest.mark.parametrize("name", shipped_tasks())
def test_simulated_signal_passes_the_checks_and_depends_only_on_its_seed(name):
    task = load_task(name)
    recording = simulate(task, seed=1)
    assert recording.truth == ()
    assert set(cut_windows(task, recording.between(0, 300).chunks(task)).statuses) == {"ok"}
    whole, part = (
        samples_of(recording.between(0, 100), task),
        simulate(task, seed=1).between(45, 100),
    )
    np.testing.assert_array_equal(samples_of(part, task), whole[:, part.first :])
    assert not np.allclose(samples_of(simulate(task, seed=2).between(0, 100), task), whole)
