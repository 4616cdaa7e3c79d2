"""Who trains, who validates and who tests. A subject is only ever on one side."""

import glob
import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from physiostream.model.errors import UserError
from physiostream.training.recipe import Split

_HELD_OUT = 0.15


def _cassette(*numbers: int) -> tuple[str, ...]:
    return tuple(f"sleep-edf:{number:02}" for number in numbers)


SPLITS = {
    "paper": Split(
        only=_cassette(*range(20)), validation=_cassette(11, 10, 3, 1), test=_cassette(6, 18, 2, 13)
    )
}
# The subjects, and the number of folds, of the two usual Sleep-EDF protocols.
FOLDS = {"sleep-edf-20": (_cassette(*range(20)), 20), "sleep-edf-78": (_cassette(*range(83)), 10)}


@dataclass(frozen=True)
class Sides:
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]


def matching(subjects: Iterable[str], patterns: Iterable[str]) -> list[str]:
    wanted = list(patterns)
    return sorted({name for name in subjects if any(fnmatchcase(name, each) for each in wanted)})


def divide(subjects: Iterable[str], split: Split, labelled: Collection[str]) -> Sides:
    """Where the split names nobody present, hold out 15% of those with labels to validate.

    Of seven or more, as many again are kept for testing.
    """
    present = matching(subjects, split.only)
    test = matching(present, split.test)
    validation = matching({*present} - {*test}, split.validation)
    free = _shuffled(({*present} & {*labelled}) - {*test, *validation}) if split.hold_out else []
    few = max(1, round(_HELD_OUT * len(free)))
    if not test and not validation and len(free) >= 7:
        test, free = free[:few], free[few:]
    if not validation and len(free) > 1:
        validation = free[:few]
    if not (train := {*present} - {*test, *validation}):
        raise UserError(
            f"of {len(present)} subjects, {len(test)} test and {len(validation)} validate, which "
            "leaves none to train on: add recordings of more subjects, or change [split]"
        )
    return Sides(tuple(sorted(train)), tuple(sorted(validation)), tuple(sorted(test)))


def folds(subjects: Iterable[str], split: Split, name: str) -> list[Split]:
    """Return splits that test each subject once. `name` is a number of folds, or in `FOLDS`."""
    if name not in FOLDS and not name.isdecimal():
        raise UserError(f"--folds takes a number, {' or '.join(FOLDS)}; not {name!r}")
    only, count = FOLDS.get(name) or (split.only, int(name))
    present = matching(subjects, only)
    if not 2 <= count <= len(present):
        raise UserError(
            f"cannot make {count} folds of {len(present)} labelled subjects: "
            "give 2 or more, and no more than there are subjects"
        )
    # Dealing out one data set after another gives every fold its share of each.
    dealt = [glob.escape(name) for name in sorted(_shuffled(present), key=_data_set)]
    splits = []
    for fold in range(count):
        rest = [name for at, name in enumerate(dealt) if at % count != fold]
        test, validation = tuple(dealt[fold::count]), tuple(rest[2::5] if split.hold_out else ())
        splits.append(Split(only=only, test=test, validation=validation, hold_out=split.hold_out))
    return splits


def _data_set(subject: str) -> str:
    return subject.rpartition(":")[0]


def _shuffled(subjects: Iterable[str]) -> list[str]:
    """An order that no seed changes, so that every run holds out the same people."""
    return sorted(subjects, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
