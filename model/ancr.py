"""Affine non-negative collaborative representation (Yin, Wu, Feng and Kittler).

A query is rebuilt as a mix of the dictionary's atoms, with weights that are non-negative and sum
to one. The class whose own atoms rebuild it best is the label. No step depends on a value, so a
GPU runs it all without waiting on the host.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from physiostream.model.arrays import NUMPY, Array, ArrayLibrary
from physiostream.model.task import Floats

ROUNDS = 5
LAMBDA = 1e-4
MU = 1e-2
RHO = (MU + 2 * LAMBDA) / 2


class Coding(NamedTuple):
    c: Array
    """(queries, atoms) least-squares weights of the last round."""
    z: Array
    """(queries, atoms) weights on the simplex, fit to show as evidence."""
    residuals: Array
    """(queries, classes): what is left of the query after each class's share of `c`."""
    misfit: Array
    """(queries,): what is left of the query after the mix `z`, or the nearest atom if better."""


class Ancr:
    """ADMM over unit-length (atoms, d) rows, through a d x d system in place of the n x n one."""

    def __init__(
        self, atoms: Floats, classes: NDArray[np.int64], library: ArrayLibrary = NUMPY
    ) -> None:
        exact, put = atoms.astype(np.float64), library.put
        system = exact.T @ exact + RHO * np.eye(atoms.shape[1])
        self._xp = library.namespace
        self._atoms = put(atoms.astype(np.float32))
        self._solve = put(np.linalg.solve(system, exact.T).astype(np.float32))
        self._simplex = Simplex(len(atoms), library)
        members = (np.flatnonzero(classes == each) for each in range(classes.max() + 1))
        self._by_class = [(_as_index(rows, library), self._atoms[put(rows)]) for rows in members]

    def __call__(self, queries: Array) -> Coding:
        """Code unit-length (queries, d) rows."""
        # `dual` is the multiplier divided by -MU, and `point` is what gets projected: `c + dual`.
        # Projecting takes `min(point, threshold)` away, and that part is the next `dual`.
        xp, point = self._xp, queries @ self._solve
        for _ in range(ROUNDS - 1):
            dual = xp.minimum(point, self._simplex.threshold(point))
            point -= 2 * dual
            point *= MU / (2 * RHO)
            point += (queries - point @ self._atoms) @ self._solve
            point += dual
        c, z = point - dual, self._simplex.project(point)

        left = xp.stack([queries - c[:, rows] @ atoms for rows, atoms in self._by_class], 1)
        # Five rounds can leave `z` a worse mix than the nearest atom alone.
        nearest = abs(2 - 2 * xp.amax(queries @ self._atoms.T, 1))
        mixed = ((queries - z @ self._atoms) ** 2).sum(1)
        return Coding(c, z, xp.sqrt((left**2).sum(2)), xp.sqrt(xp.minimum(mixed, nearest)))


class Simplex:
    """The rows of one length that are non-negative and sum to one."""

    def __init__(self, length: int, library: ArrayLibrary = NUMPY) -> None:
        self._library = library
        self._minus_reciprocals = library.put(-1 / np.arange(1, length + 1, dtype=np.float32))
        # Two small matrix products give running sums in a third of the time of `cumsum`: one
        # starts each block of a row at the sum of those before it, and the other sums within it.
        block = min(
            (n for n in range(1, length + 1) if length % n == 0), key=lambda n: n + length / n
        )
        earlier = np.arange(length)[:, None] < np.arange(0, length, block)
        self._within = library.put(np.triu(np.ones((block, block), np.float32)))
        self._before = library.put(earlier.astype(np.float32))

    def threshold(self, rows: Array) -> Array:
        """Return the (rows, 1) levels above which each row sums to one.

        That is the largest, over k, of (the sum of the k largest - 1) / k.
        """
        negated = self._library.sort_rows(-rows)
        block = len(self._within)
        negated[:, ::block] += negated @ self._before + 1
        levels = (negated.reshape(-1, block) @ self._within).reshape(rows.shape)
        levels *= self._minus_reciprocals
        return self._library.namespace.amax(levels, 1)[:, None]

    def project(self, rows: Array) -> Array:
        return rows - self._library.namespace.minimum(rows, self.threshold(rows))


def _as_index(rows: NDArray[np.int64], library: ArrayLibrary) -> Array:
    """A class's atoms mostly lie together, and a slice of them needs no copy."""
    together = rows[-1] - rows[0] + 1 == len(rows)
    return slice(int(rows[0]), int(rows[-1]) + 1) if together else library.put(rows)
