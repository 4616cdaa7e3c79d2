"""Affine non-negative collaborative representation (Yin, Wu, Feng and Kittler).

A query is rebuilt as a mix of the dictionary's atoms, with weights that are non-negative and sum
to one. The class whose own atoms rebuild it best is the label. No step depends on a value, so a
GPU runs it all without waiting on the host.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

ROUNDS = 5
LAMBDA = 1e-4
MU = 1e-2
RHO = (MU + 2 * LAMBDA) / 2


class Coding(NamedTuple):
    c: Tensor
    """(queries, atoms) least-squares weights of the last round."""
    z: Tensor
    """(queries, atoms) weights on the simplex, fit to show as evidence."""
    residuals: Tensor
    """(queries, classes): what is left of the query after each class's share of `c`."""
    misfit: Tensor
    """(queries,): what is left of the query after the mix `z`, or the nearest atom if better."""


class Ancr:
    """ADMM over unit-length (atoms, d) rows, through a d x d system in place of the n x n one."""

    def __init__(
        self, atoms: Tensor, atom_classes: Tensor, classes: int, device: torch.device | None = None
    ) -> None:
        device = device or atoms.device
        atoms, exact = atoms.cpu().float(), atoms.cpu().double()
        system = exact.T @ exact + RHO * torch.eye(atoms.shape[1])
        self._atoms = atoms.contiguous().to(device)
        self._columns = atoms.T.contiguous().to(device)
        self._solve = torch.linalg.solve(system, exact.T).float().contiguous().to(device)
        self._simplex = Simplex(len(atoms), device)
        # Each class's atoms, padded to one count with atoms of no length.
        members = [(atom_classes.cpu() == each).nonzero()[:, 0] for each in range(classes)]
        places = nn.utils.rnn.pad_sequence(members, batch_first=True, padding_value=-1)
        self._by_class = (atoms[places] * (places >= 0)[:, :, None]).to(device)
        self._places = places.clamp(min=0).flatten().to(device)

    def __call__(self, queries: Tensor) -> Coding:
        """Code unit-length (queries, d) rows."""
        # `dual` is the multiplier divided by -MU, and `point` is what gets projected: `c + dual`.
        # Projecting takes `min(point, threshold)` away, and that part is the next `dual`.
        pull = MU / (2 * RHO)
        point = queries @ self._solve
        for _ in range(ROUNDS - 1):
            dual = torch.minimum(point, self._simplex.threshold(point))
            prior = torch.sub(point, dual, alpha=2)
            left = torch.addmm(queries, prior, self._atoms, alpha=-pull)
            point = torch.add(dual, prior, alpha=pull).addmm_(left, self._solve)
        c, z = point - dual, self._simplex.project(point)

        by_class = c.index_select(1, self._places).view(len(c), *self._by_class.shape[:2])
        shares = torch.bmm(by_class.transpose(0, 1), self._by_class)
        residuals = torch.linalg.vector_norm(queries - shares, dim=2).T
        # Five rounds can leave `z` a worse mix than the nearest atom alone.
        nearest = torch.rsub((queries @ self._columns).amax(1), 2, alpha=2).relu_().sqrt_()
        mixed = torch.linalg.vector_norm(torch.addmm(queries, z, self._atoms, alpha=-1), dim=1)
        return Coding(c, z, residuals, torch.minimum(mixed, nearest))


class Simplex:
    """The rows of one length that are non-negative and sum to one."""

    def __init__(self, length: int, device: torch.device | None = None) -> None:
        self._minus_reciprocals = (-1 / torch.arange(1, length + 1)).to(device)

    def threshold(self, rows: Tensor) -> Tensor:
        """Return the (rows, 1) levels above which each row sums to one.

        That is the largest, over k, of (the sum of the k largest - 1) / k.
        """
        negated = -rows
        if rows.is_cpu:
            # NumPy's sort is vectorised, and over ten times as fast as torch's.
            negated.numpy().sort()
        else:
            negated = negated.sort().values
        scale = self._minus_reciprocals
        return torch.addcmul(scale, negated.cumsum_(1), scale).amax(1, keepdim=True)

    def project(self, rows: Tensor) -> Tensor:
        return (rows - self.threshold(rows)).relu_()
