"""Matrix products that give a row the same bits, whatever other rows are in its batch.

BLAS picks its method, and so its rounding, by the size of a product. A correction can magnify that
difference past what labels promise, so every product over samples has the same number of rows.
"""

from collections.abc import Callable

import numpy as np

from physiostream.model.task import Floats

_ROWS = 8


def in_tiles(function: Callable[[Floats], Floats], samples: Floats) -> Floats:
    """Apply a function of (tiles, rows, n) to (..., n) samples."""
    rows = samples.reshape(-1, samples.shape[-1])
    count, size = rows.shape
    if count % _ROWS:
        rows = np.concatenate([rows, np.zeros((-count % _ROWS, size), np.float32)])
    results = function(rows.reshape(-1, _ROWS, size))
    return results.reshape(len(rows), -1)[:count].reshape(*samples.shape[:-1], -1)
