"""The one rule that picks a task's channels, in files and in chunks alike."""

import re
from collections.abc import Sequence

from physiostream.model.errors import UserError
from physiostream.model.task import Task

ANY_EEG = ("eeg",)

_OTHER_SIGNAL = re.compile(
    r"eog|emg|ecg|ekg|resp|temp|status|event|marker|trigger|annot|spo2|sao2|pleth|pulse|flow"
    r"|snore|thor|abd|chin|leg|acc|gyr|aux|ppg|^[lr]oc|^stim?\b"
)
_DECORATION = {"eeg", "pol", "ref", "le", "avg", "av", "car"}
# The same places under their older and newer names.
_SAME_PLACE = {"a1": "m1", "a2": "m2", "t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}
_PLACE = r"(?:fp|af|fc|ft|cp|tp|po|[fctpoam])(?:\d{1,2}|z)"
_AXIS = re.compile(
    r"(?:total)?(?:(?P<turn>g|gyro?|gyroscope|rotationrate|angularvelocity)"
    r"|a|acc|accel|acceleration|accelerometer|)(?:axis)?(?P<axis>[xyz])(?:axis)?"
)


def pick_channels(task: Task, names: Sequence[str]) -> tuple[int, ...]:
    """Return the position in `names` of each of the task's channels."""
    if task.channels == ANY_EEG:
        return (_best_eeg(task, names),)
    found = [_matching(wanted, names) for wanted in task.channels]
    missing = [wanted for wanted, hits in zip(task.channels, found, strict=True) if not hits]
    if missing:
        raise UserError(
            f"missing channels: {task.name} needs {' '.join(missing)}, "
            f"and the channels are {_listed(names)}"
        )
    return tuple(_only(hits, names) for hits in found)


def find_channel(wanted: str, names: Sequence[str]) -> int:
    """Return the position of the channel that a user named, or numbered from 1."""
    hits = [at for at, name in enumerate(names) if name == wanted] or _matching(wanted, names)
    if not hits and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    if not hits:
        raise UserError(f"no channel {wanted!r}: the channels are {_listed(names)}")
    return _only(hits, names)


def signal_key(name: str) -> tuple[str, ...]:
    """Reduce a name to what it measures: `EEG C3-A2` and `c3m2` are both `("c3", "m2")`."""
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*?[)\]]", "", name.lower()))
    for spelling in ("".join(words), "".join(reversed(words))):
        if axis := _AXIS.fullmatch(spelling):
            return (("g" if axis["turn"] else "") + axis["axis"],)
    bare = "".join(word for word in words if word not in _DECORATION).removeprefix("eeg")
    if pair := re.fullmatch(f"({_PLACE})({_PLACE})?", bare):
        return tuple(_SAME_PLACE.get(place, place) for place in pair.groups() if place)
    return (bare,)


def _matching(wanted: str, names: Sequence[str]) -> list[int]:
    key = signal_key(wanted)
    return [at for at, name in enumerate(names) if signal_key(name) == key]


def _best_eeg(task: Task, names: Sequence[str]) -> int:
    keys = {
        at: signal_key(name)
        for at, name in enumerate(names)
        if not _OTHER_SIGNAL.search(name.lower()) and not _AXIS.fullmatch(signal_key(name)[0])
    }
    if len(keys) == 1:
        return next(iter(keys))
    for wanted in map(signal_key, task.prefer):
        # A preferred electrode also matches against any reference.
        hits = [at for at, key in keys.items() if key == wanted]
        hits = hits or [at for at, key in keys.items() if key[:1] == wanted][:1]
        if hits:
            return _only(hits, names)
    named_eeg = [at for at in keys if "eeg" in names[at].lower()]
    if len(named_eeg) == 1:
        return named_eeg[0]
    raise UserError(
        f"missing channels: no clear EEG channel for {task.name} among {_listed(names)}; "
        "choose one with --channel, or send it alone"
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
