"""The way out."""

import asyncio
import json

import pytest

from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.topics import PARTITIONS
from support import records
from support.admin import delete_before
from support.gateway import gateway, server_events, take_messages, take_records, with_http

pytestmark = pytest.mark.broker


def night(windows, stream="bed-1", **fields):
    return [records.label(stream, window, **fields) for window in windows]


def windows_of(got):
    return [each["window"] for each in got]


@with_http
async def test_a_subscriber_resumes_at_another_gateway_with_nothing_missed_or_repeated(kafka, http):
    with gateway(kafka) as first:
        publisher = records.Publisher(kafka, partitioner="murmur2")
        quiet = await http.get(first.url("bed-1", "labels"))
        before_any = (await anext(server_events(quiet)))["id"]
        labels = await http.get(first.url("bed-1", "labels"))
        publisher.labels(
            [*night([0, 1]), *night([0], task="seizure", state="flat"), *night([2, 3])]
        )
        _, last = await take_records(labels, 4)
    # A worker that has restarted publishes some again, of both tasks.
    publisher.labels([*night([0], task="seizure", state="flat"), *night(range(1, 600))])
    publisher.labels(record for n in range(30) for record in night(range(40), f"other-{n}"))
    with gateway(kafka) as second:
        url = second.url("bed-1", "labels")
        resumed = await http.get(url, headers={"Last-Event-ID": last})
        whole = await http.get(url, params={"after": before_any})
        publisher.labels(night(range(595, 610)))
        assert windows_of((await take_records(resumed, 607))[0]) == list(range(3, 610))
        assert windows_of((await take_records(whole, 611))[0]) == [0, 1, 0, *range(2, 610)]
        assert (await http.get(url, params={"after": "not one"})).status == 400


@with_http
async def test_a_socket_resumes_from_its_cursor(kafka, http):
    with gateway(kafka) as served:
        url, publisher = (
            served.url("bed-1", "socket"),
            records.Publisher(kafka, partitioner="murmur2"),
        )
        async with http.ws_connect(url) as socket:
            publisher.labels(night(range(5)))
            cursor = (await take_messages(socket, "label", 2))[-1]["cursor"]
        publisher.labels(night(range(9)))
        async with http.ws_connect(url, params={"after": cursor}) as socket:
            got = await take_messages(socket, "label", 7)
        assert windows_of(each["record"] for each in got) == list(range(2, 9))


@with_http
async def test_a_stalled_subscriber_delays_nobody_and_later_gets_everything(kafka, http):
    with gateway(kafka) as served:
        publisher = records.Publisher(kafka, partitioner="murmur2", **{"compression.type": "lz4"})
        stalled, *others = [await http.get(served.url("bed-1", "labels")) for _ in range(3)]
        for at in range(0, 3000, 500):
            publisher.labels(night(range(at, at + 500), embedding=[0.125] * 1000))
            for got, _ in await asyncio.gather(*(take_records(each, 500) for each in others)):
                assert windows_of(got) == list(range(at, at + 500))
        assert windows_of((await take_records(stalled, 3000))[0]) == list(range(3000))


@with_http
async def test_a_subscriber_is_told_when_kafka_has_deleted_what_it_missed(kafka, http, request):
    with gateway(kafka) as served:
        url, publisher = (
            served.url("bed-1", "labels"),
            records.Publisher(kafka, partitioner="murmur2"),
        )
        async with http.get(url) as first:
            cursor = (await anext(server_events(first)))["id"]
        if request.config.getoption("--kafka"):
            publisher.labels(night(range(10)))
            delete_before(kafka, "labels", murmur2_partition(b"bed-1", PARTITIONS), 5)
        else:
            publisher.labels(night(range(1200), embedding=[0.125] * 1000))
        publisher.labels(night([1200]))
        events = server_events(await http.get(url, params={"after": cursor}))
        await anext(events)
        notice = await anext(events)
        assert notice["event"] == "expired" and "no longer" in json.loads(notice["data"])["reason"]
        assert json.loads((await anext(events))["data"])["window"] > 0
