"""The gateway's counts, read only when Prometheus asks. None names a stream."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from physiostream.web.gateway.inlet import Inlet
from physiostream.web.gateway.outlet import Outlet

_PREFIX = "physiostream_gateway_"


def registry_of(inlet: Inlet, outlet: Outlet) -> CollectorRegistry:
    class Counts(Collector):
        def collect(self) -> Iterator[Metric]:
            for kind, name, text, value in (
                (CounterMetricFamily, "chunks", "Chunks that the broker took", inlet.accepted),
                (CounterMetricFamily, "refused", "Chunks that failed a check", inlet.refused),
                (CounterMetricFamily, "failed", "Chunks to be sent again", inlet.failed),
                (GaugeMetricFamily, "unconfirmed_bytes", "On their way", inlet.unconfirmed_bytes),
                (GaugeMetricFamily, "subscribers", "Sockets and event streams", outlet.subscribers),
            ):
                yield kind(_PREFIX + name, text, value)

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(Counts())
    return registry
