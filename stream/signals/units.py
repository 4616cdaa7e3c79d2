"""The units that samples may come in, and the factors between them."""

import math
import unicodedata
from functools import lru_cache

from physiostream.model.errors import UserError

# Each unit's quantity, and its size in that quantity's smallest common unit.
UNITS = {
    "V": ("voltage", 1e6),
    "mV": ("voltage", 1e3),
    "uV": ("voltage", 1.0),
    "g": ("acceleration", 9.80665),
    "m/s^2": ("acceleration", 1.0),
    "rad/s": ("rotation", 180 / math.pi),
    "deg/s": ("rotation", 1.0),
}
_SPELLINGS = {unit.lower(): unit for unit in UNITS} | {
    "\N{GREEK SMALL LETTER MU}v": "uV",
    "microvolt": "uV",
    "microvolts": "uV",
    "millivolt": "mV",
    "millivolts": "mV",
    "volt": "V",
    "volts": "V",
    "m/s2": "m/s^2",
    "m/s/s": "m/s^2",
    "°/s": "deg/s",
    "dps": "deg/s",
}


@lru_cache(maxsize=64)
def canonical_unit(spelling: str) -> str | None:
    """Return the key of `UNITS` that this spells, or None."""
    return _SPELLINGS.get(unicodedata.normalize("NFKC", spelling).lower().replace(" ", ""))


def conversion(source: str, target: str) -> float:
    """Return the factor that turns samples in `source` into `target`."""
    known = canonical_unit(source)
    if known is None:
        raise UserError(f"unknown unit {source[:32]!r}: use one of {' '.join(UNITS)}")
    (quantity, size), (wanted, wanted_size) = UNITS[known], UNITS[target]
    if quantity != wanted:
        raise UserError(f"unit {known} measures {quantity}, and the task needs {wanted} ({target})")
    return size / wanted_size
