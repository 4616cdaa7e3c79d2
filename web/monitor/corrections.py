"""What has become of a stream's corrections. Knows no Kafka."""

from collections import OrderedDict
from typing import Any, TypeAlias

from physiostream.model.manifest import id_in
from physiostream.stream.messages.records import Correction, RecordingState

_MOST = 1000
_Place: TypeAlias = tuple[int, int]
"""The partition and offset of a record on `feedback`."""


class SentCorrections:
    def __init__(self) -> None:
        self._sent: OrderedDict[_Place, tuple[float, Correction]] = OrderedDict()
        self._refusals: OrderedDict[_Place, str] = OrderedDict()

    def add(self, place: _Place, time: float, correction: Correction) -> None:
        _put(self._sent, place, (time, correction))

    def refuse(self, place: _Place, reason: str) -> None:
        _put(self._refusals, place, reason)

    def describe(self, state: RecordingState | None) -> list[dict[str, Any]]:
        """Set what was sent against what a worker last reported to hold, oldest first."""
        held = state.corrections.windows if state and state.corrections else []
        serving = id_in(state.model or "") if state else ""
        found = {
            (recording, window): (label, "in force" if model == serving else "dormant", "")
            for recording, window, label, model in held
        }
        kept = dict(found)
        waiting: dict[tuple[str, int], None] = {}
        # Producers that hash keys differently spread one stream's feedback over partitions.
        for place, (_, sent) in sorted(self._sent.items(), key=lambda item: (item[1][0], item[0])):
            key, label = (sent.recording, sent.window or 0), sent.label or ""
            if reason := self._refusals.get(place):
                if sent.action == "correct" and key not in kept:
                    found[key] = label, "rejected", reason
                continue
            for each in list(found) if sent.action == "erase" else [key]:
                waiting.pop(each, None)
                found.pop(each, None)
                if sent.action != "correct":
                    found |= {each: (kept[each][0], "undoing", "")} if each in kept else {}
                elif each in kept and kept[each][0] == label:
                    # A worker takes them in order, so it has had those that came before.
                    found |= {old: (found[old][0], "dropped", "") for old in waiting}
                    waiting.clear()
                    found[each] = kept[each]
                else:
                    found[each], waiting[each] = (label, "pending", ""), None
        names = "recording", "window", "label", "state", "reason"
        return [dict(zip(names, (*key, *about), strict=True)) for key, about in found.items()]


def _put(held: "OrderedDict[Any, Any]", key: object, value: object) -> None:
    held[key] = value
    if len(held) > _MOST:
        held.popitem(last=False)
