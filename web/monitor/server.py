"""Runs the monitor beside whatever else the process does."""

import asyncio
import ipaddress
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from aiohttp import web

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task, shipped_tasks
from physiostream.stream.kafka.settings import Kafka
from physiostream.web.access import token_for
from physiostream.web.monitor.routes import Monitor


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
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        thread = threading.Thread(target=loop.run_forever, name="monitor", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)

        # An access log would record stream ids.
        app = Monitor(kafka, tasks).application(required)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()

        # A fragment is never sent, so the token stays out of proxies' logs.
        made_up = f"#token={required}" if required != token else ""
        yield f"http://{_name_in_url(host)}:{listener.getsockname()[1]}/{made_up}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(
            f"the monitor cannot listen on {host}:{port} ({cause}): choose another --port or --host"
        ) from None


def _name_in_url(host: str) -> str:
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_unspecified:
            return socket.gethostname()
    return f"[{host}]" if ":" in host else host
