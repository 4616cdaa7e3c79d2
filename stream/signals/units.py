"""The units that samples may come in, and the factors between them."""

import unicodedata
from functools import cache, lru_cache

from physiostream.model.errors import UserError
from physiostream.stream.signals.kind import Unit
from physiostream.stream.signals.kinds import kinds


@cache
def known_units() -> dict[str, Unit]:
    return {name: unit for kind in kinds().values() for name, unit in kind.units.items()}


@lru_cache(maxsize=64)
def canonical_unit(spelling: str) -> str | None:
    """Return the key of `known_units` that this spells, or None."""
    plain = unicodedata.normalize("NFKC", spelling).lower().replace(" ", "")
    units = known_units().items()
    return next((name for name, unit in units if plain in (name.lower(), *unit.spellings)), None)


def quantity_of(spelling: str) -> str:
    """Return what a unit measures, or "" if it is unknown."""
    unit = canonical_unit(spelling)
    return known_units()[unit].quantity if unit else ""


def conversion(source: str, target: str) -> float:
    """Return the factor that turns samples in `source` into `target`."""
    units, known = known_units(), canonical_unit(source)
    if known is None:
        raise UserError(f"unknown unit {source[:32]!r}: use one of {' '.join(units)}")
    given, wanted = units[known], units[target]
    if given.quantity != wanted.quantity:
        raise UserError(
            f"unit {known} measures {given.quantity}, "
            f"and the task needs {wanted.quantity} ({target})"
        )
    return given.size / wanted.size


@lru_cache(maxsize=256)
def topic_of(units: tuple[str, ...]) -> str:
    """Return where samples in these units belong, when their sender does not say."""
    known = set(map(canonical_unit, units))
    # With unknown units any topic will do: a worker there rejects them and says why.
    return max(kinds().values(), key=lambda kind: not known.isdisjoint(kind.units)).topic
