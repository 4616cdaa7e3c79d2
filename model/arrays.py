"""What gives ANCR and pooling one definition each, for NumPy on the CPU and torch elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A NumPy array or a torch tensor, used only in the ways that are spelt alike in both."""


@dataclass(frozen=True)
class ArrayLibrary:
    namespace: ModuleType
    put: Callable[[NDArray[Any]], Array]
    """Copies a NumPy array to where this library computes."""
    sort_rows: Callable[[Array], Array]
    """Returns each row in rising order. It may sort the given array in place."""
    constant: Callable[[Array], Array] = lambda array: array
    """Returns an array through which training learns nothing."""


def _sorted_in_place(rows: NDArray[Any]) -> NDArray[Any]:
    rows.sort()
    return rows


NUMPY = ArrayLibrary(np, np.ascontiguousarray, _sorted_in_place)


def unit_rows(rows: Array) -> Array:
    """Scale each row to length one. A row of zeros stays as it is."""
    return rows / ((rows**2).sum(1)[:, None] + 1e-24) ** 0.5


def softmax(scores: Array, xp: ModuleType = np) -> Array:
    odds = xp.exp(scores - xp.amax(scores, 1)[:, None])
    return odds / odds.sum(1)[:, None]
