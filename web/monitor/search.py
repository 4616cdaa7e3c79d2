"""What a search of the ward means. The words on the screen find what they say."""

from collections.abc import Callable, Collection
from typing import get_args

from physiostream.stream.messages.records import Status
from physiostream.web.monitor.row import CONDITIONS, Row

_PHRASES = {"bad signal": "signal", "not worn": "unworn", "not seen": "unseen", "good": "ok"}
_STATES = {*CONDITIONS, *get_args(Status), "starting"}


def matching(rows: list[Row], search: str, now: float, classes: Collection[str]) -> list[Row]:
    """Return the rows that fit every word. A whole name or state is not taken for part of one."""
    text = " ".join(search.casefold().split())
    if text and (named := [row for row in rows if row.stream.casefold() == text]):
        return named
    for phrase, state in _PHRASES.items():
        text = f" {text} ".replace(f" {phrase} ", f" {state} ")
    states = _STATES | {name.casefold() for name in classes}
    for word in text.split():
        rows = list(filter(_test(word, rows, now, states), rows))
    return rows


def _test(word: str, rows: list[Row], now: float, states: set[str]) -> Callable[[Row], bool]:
    def is_in_state(row: Row) -> bool:
        status, label = row.shown(now)
        return word in (row.condition(now), status, label and (label.label or "").casefold())

    if word in states:
        return is_in_state
    if word.startswith("task:"):
        return lambda row: row.task.casefold() == word.removeprefix("task:")
    if any(word in (row.stream.casefold(), row.task) for row in rows):
        return lambda row: word in (row.stream.casefold(), row.task)
    return lambda row: word in row.stream.casefold() or word in row.task
