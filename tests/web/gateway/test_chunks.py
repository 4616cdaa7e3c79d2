"""The way in."""

import asyncio
import json
import os
import signal
import subprocess
import time

import aiohttp
import numpy as np
import pytest

from physiostream.stream.client import Client
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.messages.chunk import decode_chunk, encode_binary, encode_json
from support.apache import ApacheKafka
from support.gateway import gateway, pushes, take_messages, take_records, with_http
from support.processes import COMMAND, worker
from support.signals import chunk, chunks, label, simulated

pytestmark = pytest.mark.broker
WALK = simulated("activity", 20)
GOOD = {"index": 0, "rate": 100, "unit": "uV", "channels": ["Cz"], "samples": [[1.0, 2.0]]}


def stored(kafka, topic):
    with Reader(kafka) as reader:
        name = kafka.topic(topic)
        bounds = reader.bounds(name, reader.partitions(name)).items()
        return [each for at, held in bounds for each in reader.read(name, at, held)]


@with_http
async def test_chunks_sent_twice_and_through_two_gateways_get_the_labels_of_one_feed(kafka, http):
    pieces, stream = chunks("activity", WALK, 50), "ward 2/bed%7 é"
    wanted = [(each.window, each.label) for each in label("activity", pieces)]
    with worker(kafka, "--partitions", 2), gateway(kafka) as one, gateway(kafka) as two:
        labels, events = [await http.get(two.url(stream, each)) for each in ("labels", "events")]
        socket = await http.ws_connect(one.url(stream, "socket"))
        for piece in pieces[:10]:
            for each, encode in ((one, encode_json), (two, encode_binary)):
                assert (
                    await http.post(each.url(stream, "accel"), data=encode(piece))
                ).status == 204
        for piece in pieces[8:]:
            await socket.send_bytes(encode_binary(piece))
        down = await take_messages(socket, "ack label event", 12 + len(wanted) + 1)
        got, _ = await take_records(labels, len(wanted))
        (event,), _ = await take_records(events, 1)
    assert [(each["window"], each["label"]) for each in got] == wanted
    assert [each["chunk"] for each in down if each["type"] == "ack"] == list(range(12))
    assert [each["record"] for each in down if each["type"] == "label"] == got
    assert (event["stream"], event["state"]) == (stream, "walking")


@with_http
async def test_a_bad_chunk_is_answered_with_the_workers_reason_and_goes_no_further(kafka, http):
    stamped = {"index": None, "rate": None, "times": [1e9, 1e9 + 0.01]}
    faults = {
        "rate too low": {"rate": 50},
        "unknown unit": {"unit": "furlongs"},
        "unknown task": {"tasks": ["activity"]},
        "not ms or ns": {"time": 1.7e12},
        "one row a channel": {"samples": [[1], [2]]},
        "name it 'tasks'": {"task": "sleep"},
        "give `rate` with `times`": stamped,
        "3 `times` for 2 samples": stamped | {"times": [1, 1.01, 1.02]},
    }
    with gateway(kafka) as served:
        socket = await http.ws_connect(served.url("bed", "socket"))
        for reason, fault in faults.items():
            answer = await http.post(served.url("bed", "eeg"), json=GOOD | fault)
            assert answer.status == 400 and reason in (await answer.json())["reason"]
            await socket.send_json(GOOD | fault)
            (error,) = await take_messages(socket, "error", 1)
            assert reason in error["reason"] and not error["retry"]
        await socket.send_json(GOOD)
        assert await take_messages(socket, "ack", 1) == [{"type": "ack", "chunk": len(faults)}]
        assert (await http.post(served.url("b" * 257, "eeg"), json=GOOD)).status == 400
        assert (await http.post(served.url("bed", "eeg"), data=bytes(1_000_001))).status == 413
        await socket.send_bytes(bytes(1_000_001))
        assert (await socket.receive()).data == 1009
    assert len(stored(kafka, "eeg")) == 1


@pytest.mark.parametrize("system", ["android", "ios"])
@with_http
async def test_sensor_loggers_push_is_labelled_out_of_order_and_repeated(kafka, http, system):
    start, order = time.time(), [1, 0, 3, 2, 2, 4, 7, 5, 6, *range(8, 20), 12]
    batches = list(pushes(WALK, start, system))
    with worker(kafka, "--partitions", 1), gateway(kafka) as one, gateway(kafka) as two:
        url = one.url("phone", "sensor-logger")
        test = {"messageId": 0, "payload": [{"name": "test", "time": 1, "values": []}]}
        assert (await http.post(url, json=test)).status == 200
        linear = [each for each in batches[0]["payload"] if each["name"] == "accelerometer"]
        assert "turn Gravity on" in await (await http.post(url, json={"payload": linear})).text()
        labels = await http.get(one.url("phone", "labels"))
        for at in order:
            url = (one, two)[at % 2].url("phone", "sensor-logger")
            assert (await http.post(url, json=batches[at])).status == 200
        got, _ = await take_records(labels, 14)
        with Client(kafka) as client:
            assert not list(client.rejections(from_beginning=True).so_far())
    assert {(each["recording"], each["label"], each["coverage"]) for each in got} == {
        (system, "walking", 1)
    }
    assert got[0]["time"] == pytest.approx(start + 2.56, abs=0.01)


@with_http
async def test_a_stream_that_is_too_fast_is_pushed_back_and_others_are_not(kafka, http):
    with gateway(kafka, "--max-stream-rate", 20_000, "--max-stream-connections", 1) as served:
        answers = [await http.post(served.url("fast", "eeg"), json=GOOD) for _ in range(40)]
        assert [each.status for each in answers[:20]] == [204] * 20
        assert any(each.status == 429 and each.headers["Retry-After"] for each in answers)
        socket = await http.ws_connect(served.url("other", "socket"))
        for _ in range(25):
            await socket.send_json(GOOD)
        assert {each["type"] for each in await take_messages(socket, "ack error", 25)} == {"ack"}
        assert (await http.get(served.url("other", "labels"))).status == 429


@with_http
async def test_a_connection_too_many_is_refused_at_once(kafka, http):
    with gateway(kafka, "--max-connections", 3) as served:
        held = [await http.get(served.url(str(n), "labels")) for n in range(4)]
        assert [each.status for each in held] == [200, 200, 200, 503]
        held[0].close()
        while (await http.get(f"{served.address}/healthz")).status != 200:
            await asyncio.sleep(0.02)


@with_http
async def test_with_the_broker_frozen_nothing_is_acknowledged_until_it_is_back(http):
    with subprocess.Popen([*COMMAND, "broker"], stdout=subprocess.PIPE, text=True) as broker:
        try:
            with gateway(Kafka(broker.stdout.readline().strip())) as served:
                url, large = served.url("bed", "eeg"), chunk("sleep", np.ones((1, 240_000)))
                socket = await http.ws_connect(served.url("bed", "socket"))
                broker.send_signal(signal.SIGSTOP)
                os.waitpid(broker.pid, os.WUNTRACED)
                await socket.send_json(GOOD)
                sending = (
                    http.post(served.url(str(n), "eeg"), data=encode_binary(large))
                    for n in range(50)
                )
                for answer in asyncio.as_completed(list(sending)):
                    assert (await answer).status == 503
                    text = await (await http.get(f"{served.address}/metrics")).text()
                    assert float(text.split("unconfirmed_bytes ")[-1].split()[0]) <= 32e6
                assert (await take_messages(socket, "ack error", 1))[0]["retry"]
                assert (await socket.receive()).data == 1013
                assert (await http.get(f"{served.address}/readyz")).status == 503
                broker.send_signal(signal.SIGCONT)
                while (await http.post(url, json=GOOD)).status != 204:
                    await asyncio.sleep(0.1)
        finally:
            broker.kill()


@pytest.mark.kafka
@with_http
async def test_killing_the_gateway_or_the_broker_loses_no_acknowledged_chunk(tmp_path, http):
    acknowledged, where = dict.fromkeys(map(str, range(20)), 0), []

    async def device(stream):
        while True:
            try:
                async with http.ws_connect(where[-1].url(stream, "socket")) as socket:
                    first = acknowledged[stream]
                    for number in range(first, first + 10):
                        await socket.send_json(GOOD | {"index": number})
                    async for message in socket:
                        if (answer := json.loads(message.data))["type"] == "ack":
                            if first + answer["chunk"] == acknowledged[stream]:
                                acknowledged[stream] += 1
                            await asyncio.sleep(0.005)
                            await socket.send_json(GOOD | {"index": (number := number + 1)})
            except (aiohttp.ClientError, OSError):
                await asyncio.sleep(0.1)

    async def progress():
        goal = max(acknowledged.values()) + 100
        while min(acknowledged.values()) < goal:
            await asyncio.sleep(0.05)

    with ApacheKafka(tmp_path) as apache:
        kafka = Kafka(apache.address)
        with gateway(kafka) as first, gateway(kafka) as second:
            where.append(first)
            devices = [asyncio.create_task(device(stream)) for stream in acknowledged]
            await progress()
            first.process.kill()
            where.append(second)
            await progress()
            await asyncio.to_thread(apache.kill)
            await asyncio.to_thread(apache.start)
            await progress()
            for each in devices:
                each.cancel()
        held = {(m.key().decode(), decode_chunk(m.value()).index) for m in stored(kafka, "eeg")}
    assert held >= {(stream, n) for stream, count in acknowledged.items() for n in range(count)}
