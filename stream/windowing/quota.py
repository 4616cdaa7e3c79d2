"""How much of a worker the streams of one partition may take."""

from collections.abc import Sequence
from dataclasses import dataclass

from physiostream.model.errors import UserError
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.routes import Route

_BYTES_A_STREAM = 16_384


@dataclass(frozen=True)
class Limits:
    """For one windower, and so for one partition."""

    idle_seconds: float = 3600
    streams: int = 32_768
    """Open recordings. One whose windows hold over 16 KB of samples counts as several."""
    closed: int = 4096
    """Closed recordings remembered, so that their repeats and restarts are recognised."""


class Quota:
    """Keeps the open recordings' `weight`, and their sum."""

    def __init__(self, limits: Limits, used: int = 0) -> None:
        self._most, self._used = limits.streams, used

    def reserve(self, intake: Intake, routes: Sequence[Route], *, freeing: int = 0) -> None:
        """Make room for the windows of these routes, counting on `freeing` to be released."""
        size = sum(route.grid.sampling.length * route.grid.width for route in routes)
        extra = max(0, -(-size // _BYTES_A_STREAM) - intake.weight)
        if extra > freeing and self._used + extra - freeing > self._most:
            raise UserError(
                f"too many streams: this partition is at its limit of {self._most}; "
                "end finished recordings, or raise --max-streams"
            )
        self._used += extra
        intake.weight += extra

    def release(self, intake: Intake) -> None:
        self._used -= intake.weight
        intake.weight = 0
