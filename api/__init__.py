"""What Python programs import. Each name is loaded on first use, so this import is cheap."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from physiostream.api.labelling import Labeller as Labeller
    from physiostream.api.labelling import classify as classify
    from physiostream.api.labelling import classify_all as classify_all
    from physiostream.api.result import Result as Result
    from physiostream.api.summaries.sources import summarise as summarise
    from physiostream.model.errors import UserError as UserError
    from physiostream.stream.async_client import AsyncClient as AsyncClient
    from physiostream.stream.client import Client as Client
    from physiostream.stream.kafka.settings import Kafka as Kafka
    from physiostream.stream.kafka.settings import Security as Security
    from physiostream.stream.messages.chunk import Chunk as Chunk
    from physiostream.stream.messages.records import Correction as Correction
    from physiostream.stream.messages.records import Event as Event
    from physiostream.stream.messages.records import Label as Label
    from physiostream.stream.messages.records import RecordingState as RecordingState
    from physiostream.stream.messages.records import Rejection as Rejection

_MODULES = {
    "api.labelling": ("Labeller", "classify", "classify_all"),
    "api.result": ("Result",),
    "api.summaries.sources": ("summarise",),
    "model.errors": ("UserError",),
    "stream.messages.chunk": ("Chunk",),
    "stream.async_client": ("AsyncClient",),
    "stream.client": ("Client",),
    "stream.kafka.settings": ("Kafka", "Security"),
    "stream.messages.records": ("Correction", "Event", "Label", "RecordingState", "Rejection"),
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _MODULES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"physiostream.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
