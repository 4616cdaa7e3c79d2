"""The one rule that picks a task's channels, in files and in chunks alike."""

from collections.abc import Sequence

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.signals.kind import Kind, words_of
from physiostream.stream.signals.kinds import kind_of, kinds
from physiostream.stream.signals.units import canonical_unit

MOST_POOLED = 256


def pick_channels(task: Task, names: Sequence[str], units: Sequence[str] = ()) -> tuple[int, ...]:
    """Return the position in `names` of each of the task's channels. `units` help, if known."""
    kind = kind_of(task)
    if task.every_channel:
        return _every(kind, task, names, units)
    if task.reads_any_channel:
        return (_best(kind, task, names),)
    found = [_matching(kind, wanted, names) for wanted in task.channels]
    missing = [wanted for wanted, hits in zip(task.channels, found, strict=True) if not hits]
    if missing:
        raise UserError(
            f"missing channels: {task.name} needs {' '.join(missing)}, "
            f"and the channels are {_listed(names)}"
        )
    return tuple(_only(hits, names) for hits in found)


def find_channel(task: Task, wanted: str, names: Sequence[str]) -> int:
    """Return the position of the channel that a user named, or numbered from 1."""
    hits = [at for at, name in enumerate(names) if name == wanted]
    hits = hits or _matching(kind_of(task), wanted, names)
    if not hits and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    if not hits:
        raise UserError(f"no channel {wanted!r}: the channels are {_listed(names)}")
    return _only(hits, names)


def _matching(kind: Kind, wanted: str, names: Sequence[str]) -> list[int]:
    key = kind.channel_key(wanted)
    return [at for at, name in enumerate(names) if kind.channel_key(name) == key]


def _candidates(kind: Kind, names: Sequence[str]) -> list[int]:
    """Return the positions of the channels that are not named as some other signal."""
    others = [other for other in kinds().values() if other is not kind]
    return [
        at
        for at, name in enumerate(names)
        if not kind.is_foreign(name) and not any(o.channel_key(name) in o.axes for o in others)
    ]


def _every(kind: Kind, task: Task, names: Sequence[str], units: Sequence[str]) -> tuple[int, ...]:
    found = [at for at in _candidates(kind, names) if words_of(names[at])]
    # Where some channels state the kind's unit, or bear its name, the others are something else.
    found = [at for at in found if units and canonical_unit(units[at]) in kind.units] or found
    if any(kind.topic in names[at].lower() for at in found):
        found = [at for at in found if kind.topic in names[at].lower() or kind.is_place(names[at])]
    if not found:
        raise UserError(
            f"missing channels: no {kind.topic.upper()} channel for {task.name} "
            f"among {_listed(names)}"
        )
    if len(found) > MOST_POOLED:
        raise UserError(f"{task.name} reads at most {MOST_POOLED} channels, not {len(found)}")
    return tuple(found)


def _best(kind: Kind, task: Task, names: Sequence[str]) -> int:
    keys = {at: kind.channel_key(names[at]) for at in _candidates(kind, names)}
    if len(keys) == 1:
        return next(iter(keys))
    for wanted in map(kind.channel_key, task.prefer):
        # A preferred electrode also matches against any reference.
        hits = [at for at, key in keys.items() if key == wanted]
        hits = hits or [at for at, key in keys.items() if key.partition("-")[0] == wanted][:1]
        if hits:
            return _only(hits, names)
    named_so = [at for at in keys if kind.topic in names[at].lower()]
    named_so = [at for at in named_so if names[at].strip().lower() == kind.topic] or named_so
    if len(named_so) == 1:
        return named_so[0]
    raise UserError(
        f"missing channels: no clear {kind.topic.upper()} channel for {task.name} among "
        f"{_listed(names)}; choose one with --channel, or send it alone"
    )


def _only(hits: list[int], names: Sequence[str]) -> int:
    if len(hits) > 1:
        numbers = " and ".join(str(at + 1) for at in hits[:8])
        raise UserError(
            f"channels {numbers} are both {names[hits[0]]!r}: "
            "choose one by its number with --channel, or send it alone"
        )
    return hits[0]


def _listed(names: Sequence[str], most: int = 80) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
