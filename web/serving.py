"""Runs a server in a thread of its own, beside whatever else the process does."""

import asyncio
import ipaddress
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, suppress

from physiostream.model.errors import UserError


@contextmanager
def serving(
    name: str,
    host: str,
    port: int,
    server: Callable[[socket.socket], AbstractAsyncContextManager[None]],
) -> Iterator[str]:
    """Yield the `HOST:PORT` at which `server` now answers. Port 0 picks a free one."""
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(name, host, port))
        loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        thread = threading.Thread(target=loop.run_forever, name=name, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        running = server(listener)
        asyncio.run_coroutine_threadsafe(running.__aenter__(), loop).result()
        stack.callback(
            lambda: asyncio.run_coroutine_threadsafe(
                running.__aexit__(None, None, None), loop
            ).result()
        )
        yield f"{_name_in_url(host)}:{listener.getsockname()[1]}"


def _listen(name: str, host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(
            f"the {name} cannot listen on {host}:{port} ({cause}): choose another --port or --host"
        ) from None


def _name_in_url(host: str) -> str:
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_unspecified:
            return socket.gethostname()
    return f"[{host}]" if ":" in host else host
