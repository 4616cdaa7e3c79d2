"""Columns of numbers that move to a nameless file once they are many."""

import weakref
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_MEMORY_BYTES = 1 << 23


class Spill:
    def __init__(self, dtype: DTypeLike) -> None:
        self._file, self._dtype = SpooledTemporaryFile(_MEMORY_BYTES), dtype  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.length = self._channels = 0

    def append(self, values: NDArray[Any]) -> None:
        """Add (channels, n) values."""
        self._file.write(np.asarray(values, self._dtype).tobytes("F"))
        self.length, self._channels = self.length + values.shape[1], len(values)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Return (channels, stop - start) values. Nothing may be appended after this."""
        values = np.empty((stop - start, self._channels), self._dtype)
        self._file.seek(start * self._channels * values.itemsize)
        self._file.readinto(values.data)
        return values.T
