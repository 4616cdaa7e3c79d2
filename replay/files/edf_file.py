"""EDF, EDF+ and BDF, a few records of one signal at a time.

edfio does the decoding. Left alone it would load all of a BDF file, and take a header with decimal
commas for uncalibrated. So it is handed a small file: a mended header, and one signal's bytes.
"""

import contextlib
import datetime
import mmap
import re
import warnings
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO

import edfio
import numpy as np
from numpy.typing import NDArray

from physiostream.model.errors import UserError
from physiostream.replay.files.paths import File, size_of
from physiostream.replay.files.signal import DAY_SECONDS, Interval

BLOCK_BYTES = 1 << 24
NO_DATE = datetime.date(1985, 1, 1)
"""The format's first day stands for a date that is withheld."""

# Label, transducer, unit, physical and digital range, filters, samples a record, reserved.
_FIELD_WIDTHS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
_NUMERIC_FIELDS = (3, 4, 5, 6, 8)
_MARK = 0x14
"""Ends an annotation's time, and then each of its texts."""
_RECORD_ONSET = re.compile(rb"([+-]\d+(?:[.,]\d*)?)[\x14\x15]")


def is_edf(file: File) -> bool:
    with file.open("rb") as handle:
        return handle.read(8) in (b"0       ", b"\xffBIOSEMI")


class EdfFile:
    """An open header. Signals are known by position, annotation signals included."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._unpacked = 0, b""
        try:
            self._read_header()
        except UserError:
            raise
        except ValueError:
            raise UserError("this is not an EDF or BDF file, or its header is damaged") from None

    def _read_header(self) -> None:
        with self.file.open("rb") as handle:
            self._head = head = handle.read(256)
            count = int(head[252:])
            table = handle.read(256 * max(count, 0))
        if count < 1 or len(table) < 256 * count:
            raise ValueError
        starts = accumulate(_FIELD_WIDTHS, initial=0)
        columns = [
            [table[start * count + width * n :][:width].replace(b"\0", b" ") for n in range(count)]
            for start, width in zip(starts, _FIELD_WIDTHS, strict=False)
        ]
        for field in _NUMERIC_FIELDS:
            columns[field] = [value.replace(b",", b".") for value in columns[field]]
        self._fields = list(zip(*columns, strict=True))
        self.is_bdf = head[0] == 0xFF
        self.labels = [_text(value) for value in columns[0]]
        self.transducers = [_text(value) for value in columns[1]]
        self.units = [_text(value) for value in columns[2]]
        self.samples_per_record = [int(_count(each, "samples a record")) for each in columns[8]]
        self.record_seconds = _count(head[244:252], "record duration", whole=False)
        self.stated_records = int(_count(head[236:244], "number of records", least=-1))
        self.discontinuous = head[195:197] == b"+D"
        self.recording_field = _text(head[88:168])
        self.date_withheld = head[88:99] == b"Startdate X" or head[168:176] == b"01.01.85"
        widths = (samples * (3 if self.is_bdf else 2) for samples in self.samples_per_record)
        self._edges = list(accumulate(widths, initial=0))
        if not self._edges[-1]:
            raise ValueError
        self._data_at = 256 * (count + 1)
        self.records, self.spare_bytes = divmod(size_of(self.file) - self._data_at, self._edges[-1])
        self.block_records = max(1, BLOCK_BYTES // self._edges[-1])
        self.annotation_signals = [
            n for n, label in enumerate(self.labels) if label[1:] == "DF Annotations"
        ]

    def is_calibrated(self, signal: int) -> bool:
        try:
            low, high, least, most = self._fields[signal][3:7]
            return 0 < abs(float(high) - float(low)) < np.inf and int(least) != int(most)
        except ValueError:
            return False

    def samples(self, signal: int, first: int, stop: int) -> NDArray[np.float64]:
        """Return the physical values in records `first` to `stop`."""
        return self._decode(signal, self._bytes(signal, first, stop), stop - first).signals[0].data

    def record_onsets(self, stop: int) -> list[float]:
        """Return when records before `stop` begin, in seconds after the header's start time."""
        if not self.annotation_signals:
            return [n * self.record_seconds for n in range(stop)]
        data = self._bytes(self.annotation_signals[0], 0, stop)
        onsets = []
        for n in range(stop):
            if not (match := _RECORD_ONSET.match(data, n * (len(data) // stop))):
                if self.discontinuous:
                    raise UserError(f"record {n + 1} of this EDF+D file does not say when it began")
                return [0.0]
            onsets.append(float(match[1].replace(b",", b".")))
        return onsets

    def annotations(self) -> list[Interval]:
        """Return the annotations in seconds after the first sample. Instants have no length."""
        found = []
        for signal in self.annotation_signals:
            for at in range(0, self.records, self.block_records):
                stop = min(self.records, at + self.block_records)
                rows = np.frombuffer(self._bytes(signal, at, stop), np.uint8).reshape(stop - at, -1)
                # Most records only tell the time, and parsing those would outlast labelling.
                marks = rows == _MARK
                found += self._notes(signal, rows[(marks[:, 1:] & ~marks[:, :-1]).sum(1) > 1])
        fraction = self.record_onsets(1)[0] if found else 0
        return [Interval(start - fraction, end - fraction, text) for start, end, text in found]

    def _notes(self, signal: int, rows: NDArray[np.uint8]) -> list[Interval]:
        if not len(rows):
            return []
        # edfio takes each record's first entry for its time, which only the first signal has.
        data = b"".join(b"+0\x14\x14\0\0" + row.tobytes() for row in rows)
        # Each byte that is not UTF-8 becomes one "?", so the records keep their size.
        data = data.decode(errors="surrogateescape").encode(errors="replace")
        notes = self._decode(signal, data, len(rows)).annotations
        return [Interval(at, at + (length or 0), text) for at, length, text in notes if text]

    @cached_property
    def clock(self) -> float | None:
        """The first sample's time of day in seconds, or None if the header's is impossible."""
        try:
            time = self._decode(None, b"", 0).starttime
        except ValueError:
            return None
        fraction = self.record_onsets(1)[0] if self.records else 0
        return time.hour * 3600 + time.minute * 60 + time.second + fraction

    @cached_property
    def time(self) -> float | None:
        """Unix time of the first sample, or None if the date is withheld or impossible."""
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            date = self._decode(None, b"", 0).startdate
            if self.clock is not None and date != NO_DATE:
                return (date - datetime.date(1970, 1, 1)).days * DAY_SECONDS + self.clock
        return None

    def _decode(self, signal: int | None, data: bytes, records: int) -> edfio.Edf | edfio.Bdf:
        fields, seconds = list(self._fields[signal or 0]), 1
        fields[0] = b"signal".ljust(16)
        fields[8] = b"%-8d" % (len(data) // records // (3 if self.is_bdf else 2) if records else 1)
        if signal in self.annotation_signals:
            fields[0], seconds = b"BDF Annotations " if self.is_bdf else b"EDF Annotations ", 0
        sizes = b"%-8d%-44s%-8d%-8d%-4d" % (512, b"", records, seconds, 1)
        small = b"".join((self._head[:184], sizes, *fields, data))
        return edfio.read_bdf(small) if self.is_bdf else edfio.read_edf(small)

    def _bytes(self, signal: int, first: int, stop: int) -> bytes:
        size, parts = self._edges[-1], []
        columns = slice(self._edges[signal], self._edges[signal + 1])
        for at in range(first, stop, self.block_records):
            count = min(self.block_records, stop - at)
            block = self._block(self._data_at + at * size, count * size)
            parts.append(block.reshape(count, size)[:, columns].tobytes())
        return b"".join(parts)

    def _block(self, offset: int, size: int) -> NDArray[np.uint8]:
        if isinstance(self.file, Path):
            # Mapping touches only the pages of one signal, and gives them back with the block.
            with self.file.open("rb") as handle:
                skip = offset % mmap.ALLOCATIONGRANULARITY
                mapped = mmap.mmap(
                    handle.fileno(), size + skip, access=mmap.ACCESS_READ, offset=offset - skip
                )
            return np.frombuffer(mapped, np.uint8, size, skip)
        # Seeking back in a zip unpacks it again from the start, so the last block is kept.
        at, held = self._unpacked
        held = held[offset - at :] if at <= offset else b""
        self._member.seek(offset + len(held))
        held += self._member.read(max(0, size - len(held)))
        self._unpacked = offset, held
        return np.frombuffer(held, np.uint8, size)

    @cached_property
    def _member(self) -> IO[bytes]:
        return self.file.open("rb")


def _count(field: bytes, name: str, *, whole: bool = True, least: int = 0) -> float:
    with contextlib.suppress(ValueError):
        value = float(field.replace(b",", b"."))
        if least <= value < 1e8 and (value.is_integer() or not whole):
            return value
    raise UserError(f"its header is damaged: the {name} is {_text(field)!r}")


def _text(field: bytes) -> str:
    # Micro is 0xB5 in Latin-1, 0xC2 0xB5 or 0xCE 0xBC in UTF-8, and 0x83 0xCA in Shift JIS.
    return re.sub(rb"\xc2?\xb5|\xce\xbc|\x83\xca", b"u", field).decode(errors="replace").strip()
