"""The gateway on Apache Kafka: its rate beside a bare server's, and the delay that it adds."""

import asyncio
import gc
import resource
import subprocess
import sys
import time
from collections.abc import Iterator

import aiohttp
import numpy as np
import orjson
import psutil
from live import PEERS, cpu_seconds, fresh, run_live
from load import Load, fill
from table import Row, row

from physiostream.stream.messages.chunk import encode_binary, encode_json
from support.gateway import gateway
from support.processes import wait_until, worker
from support.signals import chunk, simulated

CLIENTS, SECONDS = 500, 6


async def flat_out(
    address: str, server: subprocess.Popen, route: str, value: bytes
) -> tuple[float, float]:
    """Return messages a second, and a CPU-second of the server. Each client awaits each answer."""
    count, stop = 0, time.monotonic() + SECONDS + 2

    async def client(url: str) -> None:
        nonlocal count
        socket = route == "socket" and await http.ws_connect(url)
        while time.monotonic() < stop:
            if route == "socket":
                await socket.send_bytes(value)
                while '"ack"' not in (answer := await socket.receive_str()):
                    assert '"cursor"' in answer, answer
            else:
                async with http.post(url, data=value) as answer:
                    assert answer.status == 204
            count += 1

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        clients = asyncio.gather(
            *(client(f"{address}/v1/streams/{n}/{route}") for n in range(CLIENTS))
        )
        await asyncio.sleep(2)
        first, began = count, cpu_seconds(server)
        await clients
        return (count - first) / SECONDS, (count - first) / (cpu_seconds(server) - began)


def throughput(broker: str) -> Iterator[Row]:
    second, line = (
        chunk("sleep", simulated("sleep", 1)),
        [sys.executable, PEERS / "bare_aiohttp.py"],
    )
    with (
        gateway(fresh(broker)) as ours,
        subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as bare,
    ):
        servers = (ours.address, ours.process), (bare.stdout.readline().strip(), bare)
        try:
            # The broker's Java code is slow until it has run for a while.
            asyncio.run(flat_out(*servers[0], "socket", encode_binary(second)))
            for route, way in (("socket", "WebSocket"), ("eeg", "HTTP")):
                for encode, form in ((encode_binary, "binary"), (encode_json, "JSON")):
                    rates = [
                        asyncio.run(flat_out(*each, route, encode(second))) for each in servers
                    ]
                    for unit, (mine, peer) in zip(
                        ("messages/s", "messages/CPU-s"), zip(*rates, strict=True), strict=True
                    ):
                        yield row(f"{way}, {form} chunks", unit, mine, "bare aiohttp", peer, 0.5)
        finally:
            bare.kill()


async def devices(served, load: Load, seconds: int) -> tuple[np.ndarray, float]:
    """Return each label's seconds from its last sample to its device, and the gateway's cores."""
    latencies, acknowledged = [], 0

    async def listen(socket: aiohttp.ClientWebSocketResponse) -> None:
        nonlocal acknowledged
        async for message in socket:
            if (got := orjson.loads(message.data))["type"] == "label":
                latencies.append(time.time() - got["record"]["time"])
            acknowledged += got["type"] == "ack"

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        names = (f"stream-{n}" for n in range(load.streams))
        sockets = {
            name.encode(): await http.ws_connect(served.url(name, "socket")) for name in names
        }
        listening = [asyncio.create_task(listen(each)) for each in sockets.values()]
        gc.disable()
        began = cpu_seconds(served.process)
        for due, key, value in load.records(range(seconds), time.time()):
            if (early := due - time.time()) > 0:
                await asyncio.sleep(early)
            await sockets[key].send_bytes(value)
        cores = (cpu_seconds(served.process) - began) / seconds
        async with asyncio.timeout(60):
            while len(latencies) < load.windows(seconds) or acknowledged < seconds * load.streams:
                await asyncio.sleep(0.05)
        gc.enable()
        for each in listening:
            each.cancel()
    return np.array(latencies), cores


def latency(broker: str, load: Load, seconds: int) -> Iterator[Row]:
    work, kafka = f"{load.streams:,} WebSocket devices, {load.task_name}", fresh(broker)
    direct = run_live(broker, load, seconds)
    with worker(kafka) as running, gateway(kafka) as served:
        fill(kafka, load, range(-1, 0))
        wait_until(lambda: running.metric("physiostream_chunks_total") >= load.streams)
        latencies, cores = asyncio.run(devices(served, load, seconds))
        memory = psutil.Process(served.process.pid).memory_info().rss
    for share, target in ((50, None), (99, "< peer + 10")):
        ours = 1000 * np.percentile(latencies, share)
        yield row(work, f"p{share} ms", ours, "straight to Kafka", direct[f"p{share}"], target)
    yield row(work, "cores", cores, target="< 1")
    yield row(work, "MB in all", memory / 1e6)


def rows(broker: str, seconds: float) -> Iterator[Row]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    yield from throughput(broker)
    yield from latency(broker, Load("sleep", 5000), round(min(seconds, 60)))
