"""Agreement between labels and the truth. A window that was withheld counts as wrong."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Score:
    """Every figure is a share from 0 to 1, or NaN where it has no meaning."""

    classes: tuple[str, ...]
    confusion: NDArray[np.int64]
    """(classes, classes + 1): true classes down, labels across, and last the withheld windows."""

    @property
    def count(self) -> int:
        return int(self.confusion.sum())

    @property
    def withheld(self) -> int:
        return int(self.confusion[:, -1].sum())

    @property
    def accuracy(self) -> float:
        return ratio(self.confusion.trace(), self.count)

    @property
    def recall(self) -> dict[str, float]:
        rows = zip(self.classes, self.confusion.diagonal(), self._true, strict=True)
        return {name: ratio(right, true) for name, right, true in rows}

    @property
    def f1(self) -> dict[str, float]:
        rows = zip(self.classes, self.confusion.diagonal(), self._true + self._given, strict=True)
        return {name: ratio(2 * right, both) for name, right, both in rows}

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that occur in the truth."""
        present = [f1 for f1, true in zip(self.f1.values(), self._true, strict=True) if true]
        return ratio(sum(present), len(present))

    @property
    def kappa(self) -> float:
        chance = ratio(self._true.astype(float) @ self._given, self.count**2)
        return ratio(self.accuracy - chance, 1 - chance)

    @property
    def _true(self) -> NDArray[np.int64]:
        return np.asarray(self.confusion.sum(1))

    @property
    def _given(self) -> NDArray[np.int64]:
        return np.asarray(self.confusion.sum(0)[:-1])

    def report(self) -> str:
        """Return the figures and the confusion matrix as text."""
        table = [["true \\ label", *self.classes, "withheld", "recall", "F1"]]
        for name, counts in zip(self.classes, self.confusion, strict=True):
            shares = (figure(each[name], ".1%") for each in (self.recall, self.f1))
            table.append([name, *map(str, counts), *shares])
        return "\n".join(
            [
                f"windows   {self.count} scored; {self.withheld} withheld, which count as wrong",
                f"accuracy  {figure(self.accuracy, '.1%')}",
                f"macro-F1  {figure(self.macro_f1, '.1%')}",
                f"kappa     {figure(self.kappa, '.3f')}",
                "",
                aligned(table),
            ]
        )


def score(
    truth: Iterable[str | None], labels: Iterable[str | None], classes: Sequence[str]
) -> Score:
    """Compare window by window. A truth of None is unscored; a label of None is withheld."""
    column: dict[str | None, int] = {name: n for n, name in enumerate([*classes, None])}
    confusion = np.zeros((len(classes), len(classes) + 1), np.int64)
    for true, label in zip(truth, labels, strict=True):
        if true is not None:
            confusion[column[true], column[label]] += 1
    return Score(tuple(classes), confusion)


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def figure(value: float, spec: str) -> str:
    return "-" if np.isnan(value) else format(value, spec)


def aligned(table: Sequence[Sequence[str]]) -> str:
    """Return rows as text, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in table)
    return "\n".join(map("  ".join, rows))
