"""`physiostream gateway`: HTTP and WebSocket for devices and apps."""

import argparse
import logging
import ssl
from pathlib import Path

from physiostream.cli.options import add_kafka_options, kafka_from, positive, stop_on_signals
from physiostream.model.errors import UserError
from physiostream.web.access import is_loopback
from physiostream.web.gateway.limits import GatewayLimits
from physiostream.web.gateway.server import serve

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default 127.0.0.1; any but loopback needs tokens")
    add("--port", type=int, default=8700, help="default 8700; 0 picks a free one")
    add("--tokens", action="store_true", help="ask for tokens on loopback too, as behind a proxy")
    add(
        "--origin",
        action="append",
        default=[],
        metavar="URL",
        help="a site whose pages may use the gateway, as https://app.example.org; repeatable",
    )
    add(
        "--model",
        action="append",
        default=[],
        metavar="FOLDER",
        help="a bundle of your own that the workers serve, to check its chunks by; repeatable",
    )
    add("--cert", type=Path, metavar="PEM", help="serve HTTPS with this certificate chain")
    add("--key", type=Path, metavar="PEM", help="its private key, if that is not in --cert")
    for flag, default, text in (
        ("--max-connections", GatewayLimits.connections, "of all clients"),
        ("--max-stream-connections", GatewayLimits.stream_connections, "of one stream"),
        ("--max-stream-rate", GatewayLimits.stream_bytes_a_second, "bytes a second, of one stream"),
    ):
        add(flag, type=positive(int), default=default, metavar="N", help=f"{text} ({default})")
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    limits = GatewayLimits(args.max_connections, args.max_stream_connections, args.max_stream_rate)
    stopped, failures = stop_on_signals(), []

    def fail(cause: str) -> None:
        failures.append(cause)
        stopped.set()

    with serve(
        kafka_from(args),
        host=args.host,
        port=args.port,
        tokens=args.tokens,
        origins=args.origin,
        models=args.model,
        limits=limits,
        tls=_tls(args.cert, args.key),
        fail=fail,
    ) as url:
        print(url, flush=True)
        if args.tokens or not is_loopback(args.host):
            log.info("Each stream needs a token: make one with `physiostream token STREAM`")
        stopped.wait()
    if failures:
        raise UserError(failures[0])


def _tls(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if not (cert or key):
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert or "", key)
    except OSError as error:
        raise UserError(
            f"--cert and --key must be a PEM certificate and its key: {error}"
        ) from None
    return context
