"""The kinds of signal. To add one, put a module with a `KIND` in this folder."""

import importlib
import pkgutil
from functools import cache

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.signals.kind import Kind

BASIC_CHECKS = "basic"


@cache
def kinds() -> dict[str, Kind]:
    """Return every kind, by its topic."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    found: list[Kind] = [importlib.import_module(f"{__name__}.{name}").KIND for name in names]
    return {kind.topic: kind for kind in found}


def kind_of(task: Task) -> Kind:
    """Return the kind that a task reads, or raise if the task does not fit any."""
    kind = kinds().get(task.topic)
    if kind is None:
        raise UserError(f"task {task.name!r}: topic must be {' or '.join(kinds())}")
    if task.checks not in (kind.checks, BASIC_CHECKS):
        raise UserError(f"task {task.name!r}: checks must be {kind.checks} or {BASIC_CHECKS}")
    return kind
