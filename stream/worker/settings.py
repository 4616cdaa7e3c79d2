"""What an operator can set on a worker."""

from dataclasses import dataclass, field

from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.topics import PARTITIONS
from physiostream.stream.windowing.quota import Limits

HTTP_PORT = 9464


@dataclass(frozen=True)
class Settings:
    kafka: Kafka
    limits: Limits = field(default_factory=Limits)
    batch_size: int = 256
    batch_wait: float = 0.04
    """Seconds from the start of one micro-batch to the next, unless that one is full sooner."""
    partitions: int = PARTITIONS
    """For the topics that the worker creates."""
    http: tuple[str, int] | None = None
    """None is loopback, on `HTTP_PORT` or the next free port."""
    stall_seconds: float = 120
    """With work waiting and no progress: unhealthy after half of this, and exit after all of it."""
