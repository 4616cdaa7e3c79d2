"""Whether the worker is getting anywhere, and `/healthz`, `/readyz` and `/metrics` to tell."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client as prometheus
from aiokafka import TopicPartition

from physiostream.model.errors import UserError
from physiostream.stream.worker.settings import HTTP_PORT

log = logging.getLogger(__name__)

_LATENCIES = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def gauge(name: str, text: str) -> prometheus.Gauge:
            return prometheus.Gauge(f"physiostream_{name}", text, registry=registry)

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"physiostream_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, *buckets: float) -> prometheus.Histogram:
            name = f"physiostream_{name}"
            return prometheus.Histogram(name, text, buckets=buckets, registry=registry)

        self.lag = gauge("lag_records", "Records in this worker's partitions, not yet fetched")
        self.streams = gauge("streams", "Open recordings")
        self.chunks = counter("chunks", "Records read from the chunk topics")
        self.rejected = counter("rejected", "Chunks sent to the rejected topic")
        self.windows = counter("windows", "Label records published", "task", "status")
        self.batch_size = histogram("batch_size", "Windows a micro-batch", 1, 4, 16, 64, 256, 1024)
        self.latency = histogram(
            "latency_seconds", "From a fetch's oldest chunk to its labels' sending", *_LATENCIES
        )


class Progress:
    """Healthy means that offsets advance, or that the broker says there is nothing to read."""

    def __init__(self) -> None:
        self._heard = time.monotonic()
        self._waiting: dict[TopicPartition, tuple[int | None, float]] = {}

    def observe(self, unfinished: dict[TopicPartition, int | None]) -> None:
        """Take the offset that has to move, of each partition that has work."""
        now, before = time.monotonic(), self._waiting
        self._heard = now
        self._waiting = {
            place: before[place]
            if place in before and before[place][0] == offset
            else (offset, now)
            for place, offset in unfinished.items()
        }

    def stalled_seconds(self) -> float:
        return time.monotonic() - min([self._heard, *(at for _, at in self._waiting.values())])


@contextmanager
def serve_health(
    address: tuple[str, int] | None,
    metrics: Metrics,
    *,
    healthy: Callable[[], bool],
    ready: Callable[[], bool],
) -> Iterator[None]:
    """Answer from a thread, so that a stuck event loop shows as unhealthy and not as silence."""
    checks = {"/healthz": healthy, "/readyz": ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                status, body = 200, prometheus.generate_latest(metrics.registry)
            elif path in checks:
                status, body = (200, b"ok\n") if checks[path]() else (503, b"not ok\n")
            else:
                status, body = 404, b"try /healthz, /readyz or /metrics\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with _listen(address, Handler) as server:
        log.info("Health and metrics: http://%s:%d/metrics", *server.server_address[:2])
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _listen(
    address: tuple[str, int] | None, handler: type[BaseHTTPRequestHandler]
) -> ThreadingHTTPServer:
    choices = [address] if address else [("127.0.0.1", HTTP_PORT + n) for n in range(256)]
    for host, port in choices:
        try:
            return ThreadingHTTPServer((host, port), handler)
        except OSError as error:
            reason = error.strerror
    raise UserError(f"cannot listen on {host}:{port} ({reason}): choose another with --http")
