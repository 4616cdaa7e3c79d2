"""Setting chunks aside changes nothing but the cost."""

from unittest.mock import patch

import msgspec
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from physiostream.model.manifest import load_task
from physiostream.stream.messages.chunk import encode_binary
from physiostream.stream.windowing.gatherer import Gatherer
from physiostream.stream.windowing.quota import Limits
from physiostream.stream.windowing.windower import Windower
from support.devices import FAULTS, Bench, Sensor, ordinary

SLEEP = [load_task("sleep")]


def damaged(sensor):
    pieces = sensor.run(40)
    for at in sensor.rng.integers(len(pieces), size=3):
        if not isinstance(piece := pieces[at], bytes):
            whole = encode_binary(piece)
            times = (encode_binary(replace(piece, time=time)) for time in (None, 5.0, 1e13))
            pieces[at] = [whole[:-1], whole[:30], whole[:9], *times][sensor.rng.integers(6)]
    return pieces


def outcome(history, timed, seed, seconds, restarts):
    sensor, bench = Sensor(np.random.default_rng(seed), timed=timed), Bench(SLEEP, Limits(20))
    for fault in history:
        pieces = fault(sensor)
        for part in (pieces[: len(pieces) // 3], pieces[len(pieces) // 3 :]):
            bench.send(part, seconds=seconds)
            bench.wait(15) if restarts else bench.send([b"other"], "other", 15)
    windows = [replace(each, grid=None) for each in bench.windows]
    return windows, bench.rejections, msgspec.to_builtins(bench.partition.windowing().open)


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([*FAULTS, damaged, damaged, damaged]), min_size=1, max_size=3),
    st.booleans(),
    st.integers(0, 999),
    st.sampled_from([0.1, 1, 7]),
    st.booleans(),
)
def test_windows_rejections_and_state_are_those_of_one_chunk_at_a_time(
    history, timed, seed, seconds, restarts
):
    case = history, timed, seed, seconds, restarts
    with patch.object(Gatherer, "follow"):
        expected = outcome(*case)
    assert outcome(*case) == expected


def test_few_chunks_reach_the_windower():
    pieces = ordinary(Sensor(np.random.default_rng(0), size=10))
    with patch.object(Windower, "push", autospec=True, side_effect=Windower.push) as push:
        assert Bench(SLEEP).send(pieces).windows
    assert push.call_count < len(pieces) / 10
