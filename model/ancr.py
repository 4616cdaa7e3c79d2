"""Affine non-negative collaborative representation (Yin, Wu, Feng and Kittler).

A query is rebuilt as a mix of the dictionary's atoms, with weights that are non-negative and sum
to one. The class whose own atoms rebuild it best is the label.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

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


class Ancr(nn.Module):
    """ADMM over unit-length (atoms, d) rows, through a d x d system in place of the n x n one."""

    atoms: Tensor
    solve: Tensor
    members: Tensor

    def __init__(self, atoms: Tensor, atom_classes: Tensor, classes: int) -> None:
        super().__init__()
        exact = atoms.double()
        system = exact.T @ exact + RHO * torch.eye(atoms.shape[1], device=atoms.device)
        self.register_buffer("atoms", atoms.float())
        self.register_buffer("solve", torch.linalg.solve(system, exact.T).float())
        self.register_buffer("members", functional.one_hot(atom_classes, classes).T.float())

    def forward(self, queries: Tensor) -> Coding:
        """Code unit-length (queries, d) rows."""
        # `dual` is the multiplier divided by MU.
        c = z = dual = queries.new_zeros(len(queries), len(self.atoms))
        for _ in range(ROUNDS):
            prior = (z + dual) * (MU / (2 * RHO))
            c = torch.addmm(prior, queries - prior @ self.atoms, self.solve)
            z = project_on_simplex(c - dual)
            dual = dual + z - c
        shares = c @ (self.members[:, :, None] * self.atoms)
        residuals = (queries - shares).norm(dim=2).T
        # Five rounds can leave `z` a worse mix than the nearest atom alone.
        nearest = self.atoms[(queries @ self.atoms.T).argmax(1)]
        left = (queries - torch.stack([z @ self.atoms, nearest])).norm(dim=2)
        return Coding(c, z, residuals, left.amin(0))


def project_on_simplex(rows: Tensor) -> Tensor:
    """Return the nearest non-negative rows that sum to one, by Newton steps on the threshold."""
    above = rows - (rows.sum(1, keepdim=True) - 1) / rows.shape[1]
    before = None
    # The threshold only rises, so the count of weights above it falls until it is exact.
    for _ in range(rows.shape[1]):
        above = above.relu()
        count = above.sign().sum(1, keepdim=True)
        if before is not None and torch.equal(count, before):
            break
        above = above - ((above.sum(1, keepdim=True) - 1) / count).relu()
        before = count
    return above.relu()
