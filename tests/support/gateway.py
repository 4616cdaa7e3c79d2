"""The real gateway as a process, and clients of it."""

import asyncio
import functools
import json
import subprocess
import tempfile
from contextlib import contextmanager
from urllib.parse import quote

import aiohttp
import numpy as np

from support.processes import COMMAND, kafka_options


class GatewayProcess:
    def __init__(self, kafka, *words, env=None):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        line = [*COMMAND, "gateway", "--port", "0", *kafka_options(kafka), *map(str, words)]
        self.process = subprocess.Popen(
            line, stdout=subprocess.PIPE, stderr=self._log, text=True, env=env
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.log

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def url(self, stream, route):
        return f"{self.address}/v1/streams/{quote(stream, safe='')}/{route}"

    def kill(self):
        self.process.kill()
        self.process.communicate()


@contextmanager
def gateway(kafka, *words, env=None):
    started = GatewayProcess(kafka, *words, env=env)
    try:
        yield started
        assert "Traceback" not in started.log
    finally:
        started.kill()
        print(started.log)


def with_http(test):
    """Run an async test, with an aiohttp session as `http`."""

    @functools.wraps(test)
    def run(**fixtures):
        async def main():
            connector = aiohttp.TCPConnector(limit=0)
            async with asyncio.timeout(200), aiohttp.ClientSession(connector=connector) as http:
                await test(**fixtures | {"http": http})

        asyncio.run(main())

    return run


async def server_events(response):
    """Yield each event's fields."""
    fields = {}
    async for line in response.content:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            fields[name] = value
        else:
            yield fields
            fields = {}


async def take_records(response, count):
    """Return that many records, and the last one's id."""
    records = []
    async for event in server_events(response):
        if "data" in event:
            records.append(json.loads(event["data"]))
        if len(records) == count:
            return records, event["id"]
    raise AssertionError(f"it ended after {len(records)} records")


async def take_messages(socket, kind, count):
    got = []
    while len(got) < count:
        if (message := await socket.receive_json())["type"] in kind.split():
            got.append(message)
    return got


def pushes(samples, start, system, *, rate=100, batch=100):
    """Simulated Sensor Logger pushes of (3, n) samples in g at 50 Hz, with a phone's jitter."""
    rng, seconds = np.random.default_rng(0), samples.shape[1] / 50
    times = np.arange(0, seconds, 1 / rate) + rng.uniform(0, 0.3 / rate, round(seconds * rate))
    total = 9.80665 * np.array([np.interp(times, np.arange(len(row)) / 50, row) for row in samples])
    gravity = total.mean(1, keepdims=True) + 0 * total
    sign = -1 if system == "ios" else 1
    sensors = {"accelerometer": total - gravity, "gravity": gravity, "gyroscope": 0 * total}
    sensors |= {"totalacceleration": total} if system == "android" else {}
    for number, at in enumerate(range(0, len(times), batch)):
        readings = [
            {
                "name": name,
                "time": round((start + times[n]) * 1e9),
                "values": dict(zip("zyx", sign * rows[::-1, n], strict=True)),
            }
            for name, rows in sensors.items()
            for n in range(at, min(at + batch, len(times)))
        ]
        readings.append({"name": "location", "time": round(start * 1e9), "values": {"speed": 1}})
        yield {"messageId": number, "sessionId": system, "deviceId": "phone", "payload": readings}
