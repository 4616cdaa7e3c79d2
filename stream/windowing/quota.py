"""How much of a worker the streams of one partition may take, and each of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from physiostream.model.errors import UserError
from physiostream.stream.windowing.lineage import Lineage
from physiostream.stream.windowing.routes import Route

_BYTES_A_STREAM = 16_384
_MOST_BYTES = 16 << 20
_MOST_NAMES = 16


@dataclass(frozen=True)
class Limits:
    """For one windower, and so for one partition."""

    idle_seconds: float = 3600
    streams: int = 32_768
    """Open recordings. One whose windows hold over 16 KB of samples counts as several."""
    closed: int = 4096
    """Closed recordings remembered, so that their repeats and restarts are recognised."""

    @property
    def closed_a_stream(self) -> int:
        return max(1, self.closed // 16)


class Quota:
    """Keeps the open recordings' `weight`, and their sum."""

    def __init__(self, limits: Limits, used: int = 0) -> None:
        self._most, self._used = limits.streams, used

    def reserve(
        self, lineage: Lineage, routes: Sequence[Route], siblings: Collection[Lineage]
    ) -> list[Lineage]:
        """Make room for these routes' windows. Return those of the stream's others that must go."""
        size = sum(route.grid.sampling.length * route.grid.width for route in routes)
        if size > _MOST_BYTES:
            raise UserError(
                f"too many samples: a window would hold {size >> 20} MB, and the limit is "
                f"{_MOST_BYTES >> 20}; send fewer channels, or a lower rate"
            )
        weight = max(lineage.weight, -(-size // _BYTES_A_STREAM))
        if weight == lineage.weight:
            return []
        others = [each for each in siblings if each.weight and each is not lineage]
        others.sort(key=lambda each: each.intakes[0].seen)
        share, going = min(self._most // 4, _MOST_BYTES // _BYTES_A_STREAM), []
        while others and (
            len(others) >= _MOST_NAMES or weight + sum(each.weight for each in others) > share
        ):
            going.append(others.pop(0))
        extra, freed = weight - lineage.weight, sum(each.weight for each in going)
        if extra > freed and self._used + extra - freed > self._most:
            raise UserError(
                f"too many streams: this partition is at its limit of {self._most}; "
                "end finished recordings, or raise --max-streams"
            )
        self._used += extra
        lineage.weight = weight
        return going

    def release(self, lineage: Lineage) -> None:
        self._used -= lineage.weight
        lineage.weight = 0
