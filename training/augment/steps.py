"""A recipe's list of augmentations: each with its arguments, a chance `p`, and `only` classes."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.training.augment import eeg, general, motion  # noqa: F401 (they fill the table)
from physiostream.training.augment.draws import AUGMENTATIONS

_NEEDS = {
    "neighbours": "makes pairs, so it is only for [pretrain]",
    "backdrop": "is for [tune] and [context], and needs a `backdrop` class in [tune]",
}


@dataclass(frozen=True)
class _Augmentation:
    function: "partial[Tensor]"
    chance: float
    only: tuple[int, ...] | None
    """Places in the task's classes."""
    needs: str | None

    def __call__(
        self, x: Tensor, labels: Tensor | None, alike: bool, others: dict[str, Callable[[], Tensor]]
    ) -> Tensor:
        chosen = (torch.rand(1 if alike else len(x)) < self.chance).expand(len(x))
        if self.only is not None:
            if labels is None:
                raise UserError("`only` needs labels, so it is not for [pretrain]")
            chosen = chosen & torch.isin(labels.cpu(), torch.tensor(self.only, dtype=torch.long))
        if not chosen.any():
            return x
        rows = slice(None) if chosen.all() else chosen.to(x.device)
        # As channels of one window, they all get the same draws.
        shape = (1, -1, x.shape[2]) if alike else (-1, *x.shape[1:])
        given = {}
        if name := self.needs:
            if name not in others:
                raise UserError(f"{self.function.func.__name__} {_NEEDS[name]}")
            given[name] = lambda: others[name]()[rows].reshape(shape)
        changed = self.function(x[rows].reshape(shape), **given).reshape(-1, *x.shape[1:])
        return changed if isinstance(rows, slice) else x.index_put((rows,), changed)


class Augment:
    """Applies them in order. `others` fetch the `neighbours` or `backdrop` that some take."""

    def __init__(self, steps: Sequence[dict[str, Any]], task: Task) -> None:
        self._task, self.steps = task, [_bound(dict(step), task) for step in steps]

    def only(self, place: int) -> "Augment":
        """Return the one at that place, always applied; at -1, none."""
        chosen = Augment([], self._task)
        chosen.steps = [
            replace(step, chance=1) for at, step in enumerate(self.steps) if at == place
        ]
        return chosen

    def __call__(
        self, x: Tensor, labels: Tensor | None = None, **others: Callable[[], Tensor]
    ) -> Tensor:
        """Draw anew for each window."""
        for step in self.steps:
            x = step(x, labels, False, others)
        return x

    def alike(self, x: Tensor, labels: Tensor, seed: int, **others: Callable[[], Tensor]) -> Tensor:
        """Change all windows as one person or device would, which `seed` decides."""
        with torch.random.fork_rng([]):
            for place, step in enumerate(self.steps):
                torch.default_generator.manual_seed(seed * len(self.steps) + place)
                x = step(x, labels, True, others)
        return x


def _bound(fields: dict[str, Any], task: Task) -> _Augmentation:
    name, only = fields.pop("name", None), fields.pop("only", None)
    if not isinstance(name, str) or name not in AUGMENTATIONS:
        raise UserError(f"no augmentation {name!r}: there are {', '.join(sorted(AUGMENTATIONS))}")
    if not isinstance(only, list | None):
        raise UserError(f"augmentation {name}: `only` is a list of classes")
    parameters = inspect.signature(AUGMENTATIONS[name]).parameters
    kinds = {
        key: each.annotation for key, each in parameters.items() if each.default is not each.empty
    }
    kinds["p"] = float
    for key, value in fields.items():
        if key not in kinds:
            raise UserError(f"augmentation {name} takes {', '.join(kinds)}, only; not {key!r}")
        if not isinstance(value, (kinds[key], int)) or value < (kinds[key] is int):
            raise UserError(f"augmentation {name}: {key} must be a positive {kinds[key].__name__}")
    chance = fields.pop("p", 1.0)
    if "rate" in parameters:
        fields["rate"] = task.rate
    needs = next((each for each in _NEEDS if each in parameters), None)
    # A recipe's base may name classes that its own task does not have.
    places = tuple(at for at, each in enumerate(task.classes) if each in (only or ()))
    return _Augmentation(
        partial(AUGMENTATIONS[name], **fields), chance, places if only else None, needs
    )
