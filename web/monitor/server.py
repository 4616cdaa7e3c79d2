"""Runs the monitor beside whatever else the process does."""

import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from aiohttp import web

from physiostream.model.manifest import load_task, shipped_tasks
from physiostream.stream.kafka.settings import Kafka
from physiostream.web.access import token_for
from physiostream.web.monitor.routes import Monitor
from physiostream.web.serving import serving


@contextmanager
def serve(
    kafka: Kafka,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    models: Sequence[str] = (),
) -> Iterator[str]:
    """Serve in a thread, and yield the address to open. Port 0 picks a free one.

    Off loopback with no `token`, one is made up and the address carries it. `models` are
    bundles that the workers serve besides the shipped ones.
    """
    tasks = [load_task(model) for model in (*shipped_tasks(), *models)]
    required = token_for(host, token)

    @asynccontextmanager
    async def server(listener: socket.socket) -> AsyncIterator[None]:
        # An access log would record stream ids.
        app = Monitor(kafka, tasks).application(required)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        yield
        await runner.cleanup()

    with serving("monitor", host, port, server) as address:
        # A fragment is never sent, so the token stays out of proxies' logs.
        yield f"http://{address}/" + f"#token={required}" * (required != token)
