import json
import math
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.stream.messages.chunk import (
    MAX_MESSAGE_BYTES,
    Chunk,
    decode_chunk,
    encode_binary,
    encode_json,
    stream_id,
)
from physiostream.stream.messages.edits import MAGIC, decode_edit
from physiostream.stream.messages.records import label_id
from physiostream.stream.windowing.windower import Windower

GOOD = {"index": 0, "rate": 100, "unit": "uV", "channels": ["Fpz-Cz"], "samples": [[1.5, 2]]}
SAMPLE = Chunk.of(
    [[0.1, -2, 3e7], [4, 5, 6]],
    index=7,
    rate=173.61,
    unit=["uV", "mV"],
    channels=["Fpz-Cz", "Öz"],
    tasks=["sleep", "seizure"],
    recording="nuit é",
    time=1767225630.25,
    end=True,
)


@pytest.mark.parametrize("encode", [encode_binary, encode_json])
def test_each_encoding_keeps_every_field(encode):
    assert decode_chunk(encode(SAMPLE)) == SAMPLE


def test_the_documented_binary_layout_is_read():
    layout = b'{"rate":50,"unit":"g","channels":["x","y"]}'
    header = struct.pack("<2sBBHHqd", b"\x93P", 1, 1, 3, len(layout), 12, math.nan)
    chunk = decode_chunk(header + b"run" + layout + struct.pack("<4f", 1, 2, 3, 4))
    assert (chunk.recording, chunk.index, chunk.time, chunk.end) == ("run", 12, None, True)
    assert chunk.samples.tolist() == [[1, 3], [2, 4]]


def test_a_whole_index_may_be_written_as_a_float():
    assert decode_chunk(json.dumps(GOOD | {"index": 3000.0}).encode()).index == 3000


@pytest.mark.parametrize("missing", [None, math.nan])
def test_null_and_bare_nan_are_missing_samples(missing):
    chunk = decode_chunk(json.dumps(GOOD | {"samples": [[1, missing]]}).encode())
    assert np.isnan(chunk.samples).tolist() == [[False, True]]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"channels": ["a", "b"], "samples": [[1, 2], [3]]}, "ragged"),
        ({"samples": [[1], [2]]}, "one row a channel"),
        ({"samples": [["1"]]}, r"samples\[0\]\[0\]"),
        ({"version": 2, "samples": "a later form"}, "format version 2"),
        ({"index": -1}, "absurd index"),
        ({"index": 10**30}, "absurd index"),
        ({"index": 1.5}, "index"),
        ({"time": 1767225630000}, "Unix seconds"),
        ({"rate": 0}, "rate must be"),
        ({"rate": 1e9}, "rate must be"),
        ({"unit": ["uV", "uV"]}, "2 units for 1 channels"),
        ({"channels": ["c"] * 513}, "512 channels"),
        ({"tasks": ["sleep"] * 17}, "at most 16 tasks"),
        ({"channels": ["\ud800"]}, "not JSON"),
        ({"samples": [[10**400]]}, "out of range"),
        ({"recording": "r" * 257}, "256 bytes"),
    ],
)
def test_a_bad_field_is_named(change, reason):
    with pytest.raises(UserError, match=reason):
        decode_chunk(json.dumps(GOOD | change).encode())


@pytest.mark.parametrize("value", [b"", b"hello", b"\xff\xfe", b"[" * 100_000, b"\x93P\x01"])
def test_what_is_no_chunk_is_refused(value):
    with pytest.raises(UserError, match="not JSON"):
        decode_chunk(value)


def test_an_oversized_message_is_refused_unread():
    with pytest.raises(UserError, match="the limit is"):
        decode_chunk(bytes(MAX_MESSAGE_BYTES + 1))


@pytest.mark.parametrize(
    ("key", "reason"), [(None, "no key"), (b"\xff", "UTF-8"), (b"k" * 257, "limit")]
)
def test_a_bad_key_is_refused(key, reason):
    with pytest.raises(UserError, match=reason):
        stream_id(key)


def test_ids_of_different_windows_differ_whatever_the_names():
    assert label_id("a/b", "c", "sleep", 1) == "a%2Fb/c/sleep/1"
    assert label_id("a", "b/c", "sleep", 1) == "a/b%2Fc/sleep/1"


@settings(max_examples=1500)
@given(
    encode=st.sampled_from([encode_binary, encode_json]),
    edits=st.lists(
        st.tuples(st.integers(0, 250), st.integers(0, 4), st.binary(max_size=4)), max_size=4
    ),
)
def test_damaged_messages_raise_only_user_errors(encode, edits):
    value = bytearray(encode(SAMPLE))
    for at, removed, inserted in edits:
        value[at : at + removed] = inserted
    windower = Windower([load_task("sleep"), load_task("seizure")], "sleep")
    windower.push("s", SAMPLE)
    with suppress(UserError):
        chunk = decode_chunk(bytes(value))
        assert chunk.samples.shape == (len(chunk.layout.channels), chunk.length)
        windower.push("s", chunk)
    with pytest.raises(UserError):
        decode_edit(MAGIC + bytes(value))


@pytest.mark.parametrize(("name", "meant"), [("task", "tasks"), ("Recording", "recording")])
def test_a_misspelt_field_is_refused_and_a_senders_own_is_not(name, meant):
    fields = {"index": 0, "rate": 100, "unit": "uV", "channels": ["C3"], "samples": [[1]]}
    assert decode_chunk(json.dumps(fields | {"battery": 80}).encode()).length == 1
    with pytest.raises(UserError, match=f"name it '{meant}'"):
        decode_chunk(json.dumps(fields | {name: "seizure"}).encode())
