"""The sizes of a network, as a bundle's JSON and a recipe's TOML give them."""

from dataclasses import dataclass
from typing import Any, Literal

from physiostream.model.errors import UserError


@dataclass(frozen=True)
class Architecture:
    """The defaults are the compact encoder, for windows of a few hundred samples."""

    frame: Literal["sensor", "gravity"] = "sensor"
    """`gravity` turns x y z into channels that no rotation of the sensor changes."""

    kernels: tuple[int, ...] = (8, 16, 24)
    """The first kernel of each branch of the time view. None leaves that view out."""
    stride: int = 2
    kernel: int = 5
    """The kernel of a branch's later layers."""
    widths: tuple[int, ...] = (16, 16, 32)
    pools: tuple[int, ...] = (2, 2, 2)
    pool_padding: int = 0
    dropout: float = 0.0
    standardise: bool = False
    """Scale each window of the time view to unit power, leaving its level to the spectral view."""

    spectrum: Literal["bands", "planes", "none"] = "bands"
    """`bands` feeds log powers to a 1-D network; `planes` is MBMVCRL's 2-D network."""
    n_fft: int = 32
    fft_hop: int = 16
    max_hz: float = 0.0
    """The highest frequency that `bands` reads; 0 for all."""
    bands: int = 0
    """Bins are merged into this many bands, wider towards the top; 0 keeps every bin."""
    floor: float = 1e-7
    """Power below this, in the task's units squared, is not told apart."""
    spectral_width: int = 48

    embedding: int = 64
    top_channels: int = 3
    """For a task that reads every channel: how many of the most alarming ones are pooled."""
    context: tuple[tuple[float, ...], ...] = ()
    """For each layer of context, how many windows back each of its averages reaches."""
    context_width: int = 32

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Architecture":
        """Build from JSON or TOML, where sequences are lists."""
        try:
            return cls(**{name: _frozen(value) for name, value in fields.items()})
        except TypeError as error:
            raise UserError(f"the architecture is not well defined: {error}") from None

    def __post_init__(self) -> None:
        sizes = (
            self.stride,
            self.kernel,
            self.n_fft,
            self.fft_hop,
            self.embedding,
            self.top_channels,
        )
        rules = {
            "frame must be sensor or gravity": self.frame in ("sensor", "gravity"),
            "spectrum must be bands, planes or none": self.spectrum in ("bands", "planes", "none"),
            "it needs a time view or a spectral view": self.kernels or self.spectrum != "none",
            "it needs one pool for each width": 0 < len(self.widths) == len(self.pools),
            "sizes must be at least 1": min(*sizes, *self.kernels, *self.widths, *self.pools) >= 1,
            "floor must be above 0": self.floor > 0,
            "context must reach 1 window or more": all(
                min(layer, default=0) >= 1 for layer in self.context
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"architecture: {rule}")

    @property
    def context_size(self) -> int:
        """How many numbers a track carries from one window to the next."""
        return sum(map(len, self.context)) * (self.context_width + 1)

    @property
    def graphs(self) -> tuple[str, ...]:
        return ("encoder", "context") if self.context else ("encoder",)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
