"""A chunk of samples, and its two encodings: JSON and binary. docs/messages.md has the formats."""

import json
import math
import struct
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

from physiostream.model.errors import UserError
from physiostream.model.task import Floats

VERSION = 1
MAX_MESSAGE_BYTES = 1_000_000
MAX_CHANNELS = 512
MAX_TASKS = 16
MAX_RATE_HZ = 32_768
MAX_ID_BYTES = 256
MAX_SECONDS = 10 * 366 * 86_400
MAX_TIME = 1e11
_RATE_OF_ONE_SAMPLE = 100.0

# 0x93 starts no UTF-8 text, so JSON is never mistaken for the binary form.
MAGIC = b"\x93P"
_HEADER = struct.Struct("<2sBBHHqd")
HEADER_BYTES, _unpack_header = _HEADER.size, _HEADER.unpack_from
unpack_place = struct.Struct("<8sqd").unpack_from
"""The same header, as the bytes that a recording's chunks share, then `index` and `time`."""
_END = 1

_Name: TypeAlias = Annotated[str, msgspec.Meta(max_length=128)]


class Layout(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True, gc=False):
    """What a stream's samples are. `tasks` is empty for the topic's default task."""

    rate: float
    unit: _Name | tuple[_Name, ...]
    channels: tuple[_Name, ...]
    tasks: tuple[_Name, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.rate <= MAX_RATE_HZ:
            raise UserError(f"rate must be from 1 to {MAX_RATE_HZ} Hz, not {self.rate:g}")
        if not 1 <= len(self.channels) <= MAX_CHANNELS:
            raise UserError(f"a chunk has 1 to {MAX_CHANNELS} channels, not {len(self.channels)}")
        if len(self.tasks) > MAX_TASKS:
            raise UserError(f"a chunk names at most {MAX_TASKS} tasks, not {len(self.tasks)}")
        if len(self.units) != len(self.channels):
            raise UserError(f"{len(self.units)} units for {len(self.channels)} channels")

    @property
    def units(self) -> tuple[str, ...]:
        return (self.unit,) * len(self.channels) if isinstance(self.unit, str) else self.unit


class Chunk(msgspec.Struct, gc=False):
    """Consecutive samples of one recording, from sample `index` on."""

    layout: Layout
    data: bytes
    """Little-endian float32, all channels of one sample together. NaN is a missing sample."""
    index: int
    recording: str = "default"
    time: float | None = None
    """Unix seconds of the first sample."""
    end: bool = False

    @classmethod
    def of(
        cls,
        samples: ArrayLike,
        *,
        index: int,
        rate: float,
        unit: str | Sequence[str],
        channels: Sequence[str],
        tasks: Sequence[str] = (),
        recording: str = "default",
        time: float | None = None,
        end: bool = False,
    ) -> "Chunk":
        """Build a chunk from (channels, n) samples; (n,) will do for one channel."""
        units = unit if isinstance(unit, str) else tuple(unit)
        layout = _layout(float(rate), units, _names(channels), _names(tasks))
        data = interleave(samples, len(layout.channels))
        moment = None if time is None else float(time)
        return checked(cls(layout, data, int(index), recording, moment, end))

    @property
    def length(self) -> int:
        return len(self.data) // (4 * len(self.layout.channels))

    @property
    def samples(self) -> Floats:
        """(channels, n), read-only, in the layout's units."""
        return np.frombuffer(self.data, "<f4").reshape(-1, len(self.layout.channels)).T

    def split(self, at: int) -> tuple["Chunk", "Chunk"]:
        """The first `at` samples, and the rest."""
        layout, size = self.layout, 4 * at * len(self.layout.channels)
        later = None if self.time is None else self.time + at / layout.rate
        return (
            Chunk(layout, self.data[:size], self.index, self.recording, self.time),
            Chunk(layout, self.data[size:], self.index + at, self.recording, later, self.end),
        )


class StampedChunk(Chunk, gc=False, kw_only=True):
    """Samples that have a time each, and no index yet. `time` is the earliest."""

    stamps: bytes
    """Unix seconds as float64, in order."""
    rate_stated: bool
    """Otherwise the layout's rate is roughly that of the stamps."""


class _JsonChunk(msgspec.Struct, gc=False):
    unit: _Name | tuple[_Name, ...]
    channels: tuple[_Name, ...]
    samples: list[list[float | None]]
    index: Annotated[float, msgspec.Meta(multiple_of=1)] | None = None
    rate: float | None = None
    times: list[float] | None = None
    recording: str = "default"
    time: float | None = None
    tasks: tuple[_Name, ...] | None = None
    end: bool = False
    version: int = VERSION


class _PlainJsonChunk(_JsonChunk, forbid_unknown_fields=True, gc=False):
    pass


_layout = lru_cache(maxsize=256)(Layout)
_encode_layout = lru_cache(maxsize=256)(msgspec.json.encode)
_decode_plain = msgspec.json.Decoder(_PlainJsonChunk).decode
_decode_any = msgspec.json.Decoder(_JsonChunk).decode
_decode_names = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def encode_binary(chunk: Chunk) -> bytes:
    recording, layout = chunk.recording.encode(), _encode_layout(chunk.layout)
    time = math.nan if chunk.time is None else chunk.time
    header = _HEADER.pack(MAGIC, VERSION, chunk.end, len(recording), len(layout), chunk.index, time)
    return b"".join((header, recording, layout, chunk.data))


def encode_json(chunk: Chunk) -> bytes:
    fields: dict[str, Any] = {
        "version": VERSION,
        "recording": chunk.recording,
        "index": chunk.index,
        "time": chunk.time,
        **msgspec.to_builtins(chunk.layout),
        "samples": np.ascontiguousarray(chunk.samples),
        "end": chunk.end,
    }
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def decode_chunk(value: bytes) -> Chunk:
    """Read either encoding. Whatever is wrong with it raises `UserError`."""
    if len(value) > MAX_MESSAGE_BYTES:
        raise UserError(f"the message has {len(value)} bytes; the limit is {MAX_MESSAGE_BYTES}")
    try:
        return checked(_from_binary(value)) if value[:2] == MAGIC else _from_json(value)
    except UserError:
        raise
    except msgspec.ValidationError as error:
        raise UserError(f"not a valid chunk: {error}") from None
    except (ValueError, struct.error, RecursionError, msgspec.DecodeError):
        raise UserError("the message is not JSON and not a well-formed binary chunk") from None


def stream_id(key: bytes | None) -> str:
    """Return the stream that a Kafka key names."""
    if not key:
        raise UserError("the message has no key: send the stream id as the Kafka key")
    if len(key) > MAX_ID_BYTES:
        raise UserError(f"the stream id has {len(key)} bytes; the limit is {MAX_ID_BYTES}")
    try:
        return key.decode()
    except UnicodeDecodeError:
        raise UserError("the key is not UTF-8 text") from None


def check_version(kind: str, version: int, known: int) -> None:
    if version != known:
        raise UserError(f"unknown {kind} format version {version}: this release reads {known}")


def _decode_json(value: bytes | str) -> _JsonChunk:
    try:
        return _decode_plain(value)
    except msgspec.ValidationError:
        _check_spelling(tuple(_decode_names(value))[:32])
        return _decode_any(value)


@lru_cache(maxsize=256)
def _decode_layout(value: bytes) -> Layout:
    _check_spelling(tuple(_decode_names(value))[:32])
    return msgspec.json.decode(value, type=Layout)


@lru_cache(maxsize=256)
def _check_spelling(names: tuple[str, ...]) -> None:
    """Fields of a sender's own are ignored, but not one that looks like a misspelt default."""
    absent = [name for name in ("recording", "time", "tasks", "end") if name not in names]
    for name in set(names) - {"times"}:
        if meant := get_close_matches(name[:32].lower(), absent, 1, 0.8):
            raise UserError(f"unknown field {name[:32]!r}: name it {meant[0]!r}, or leave it out")


def _from_binary(value: bytes) -> Chunk:
    _, version, flags, name_size, layout_size, index, time = _unpack_header(value)
    if version != VERSION:
        check_version("chunk", version, VERSION)
    layout_at = HEADER_BYTES + name_size
    data_at = layout_at + layout_size
    layout, data = _decode_layout(value[layout_at:data_at]), value[data_at:]
    if len(data) % (4 * len(layout.channels)) or data_at > len(value):
        raise UserError("ragged samples: the bytes are not a whole number of float32 a channel")
    recording = value[HEADER_BYTES:layout_at].decode()
    return Chunk(layout, data, index, recording, time if time == time else None, flags & _END > 0)


def _from_json(value: bytes) -> Chunk:
    try:
        sent = _decode_json(value)
    except msgspec.DecodeError:
        # Python's own encoder writes a bare NaN, which only its own parser reads.
        fields = json.loads(value, parse_constant=lambda _: None)
        if isinstance(fields, dict) and isinstance(fields.get("version"), int):
            check_version("chunk", fields["version"], VERSION)
        sent = _decode_json(json.dumps(fields))
    check_version("chunk", sent.version, VERSION)
    if sent.index is None and sent.times is not None:
        return _stamped(sent, np.array(sent.times))
    if sent.index is None or sent.rate is None:
        missing = "index" if sent.index is None else "rate"
        raise UserError(f"not a valid chunk: it needs `{missing}`, or `times` in place of `index`")
    return checked(_even(sent, sent.rate, int(sent.index)))


def _even(sent: _JsonChunk, rate: float, index: int) -> Chunk:
    layout = _layout(rate, sent.unit, sent.channels, sent.tasks or ())
    data = interleave(sent.samples or [[]] * len(layout.channels), len(layout.channels))
    return Chunk(layout, data, index, sent.recording, sent.time, sent.end)


def _stamped(sent: _JsonChunk, stamps: NDArray[np.float64]) -> StampedChunk:
    order = np.argsort(stamps, kind="stable")
    stamps = stamps[order]
    sent.time = float(np.abs(stamps).max(initial=0))
    plain = checked(_even(sent, sent.rate or _rough_rate(stamps), 0))
    if len(stamps) != plain.length:
        raise UserError(f"it has {len(stamps)} `times` for {plain.length} samples: give one each")
    data, first = plain.samples.T[order].tobytes(), float(stamps[0]) if len(stamps) else None
    return StampedChunk(
        plain.layout,
        data,
        -1,
        plain.recording,
        first,
        plain.end,
        stamps=stamps.tobytes(),
        rate_stated=bool(sent.rate),
    )


def _rough_rate(stamps: NDArray[np.float64]) -> float:
    """Rounded, so that a device's chunks mostly agree on it."""
    steps = np.diff(stamps)
    if not (steps := steps[steps > 0]).size:
        return _RATE_OF_ONE_SAMPLE
    if (step := float(np.median(steps))) > 1:
        raise UserError(f"its `times` are {step:g} apart: they must be Unix seconds, not ms or ns")
    rate = min(1 / step, MAX_RATE_HZ - 5)
    return float(5 * round(rate / 5) or round(rate))


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def interleave(samples: Any, channels: int) -> bytes:
    """Turn (channels, n) numbers into a chunk's `data`."""
    try:
        with np.errstate(over="ignore"):
            rows = np.array(samples, "<f4", ndmin=2, copy=None)
    except (ValueError, TypeError):
        raise UserError("ragged samples: each row must hold equally many numbers") from None
    if rows.ndim != 2 or len(rows) != channels:
        raise UserError(f"samples must have one row a channel ({channels}), not shape {rows.shape}")
    return rows.tobytes("F")


def checked(chunk: Chunk) -> Chunk:
    """Return it, unless its index, time or name is out of bounds."""
    if not 0 <= chunk.index <= MAX_SECONDS * chunk.layout.rate:
        raise UserError("absurd index: it must be from 0 to ten years of samples")
    if chunk.time is not None and not -MAX_TIME < chunk.time < MAX_TIME:
        raise UserError("absurd time: it must be Unix seconds, not ms or ns")
    name = chunk.recording
    if not 0 < len(name if name.isascii() else name.encode()) <= MAX_ID_BYTES:
        raise UserError(f"the recording's name must have 1 to {MAX_ID_BYTES} bytes")
    return chunk
