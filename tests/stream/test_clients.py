import asyncio
import json
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from physiostream.api import AsyncClient, Client, Correction, UserError, classify
from physiostream.model.bundle import load_bundle
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.messages.chunk import decode_chunk
from support import records
from support.processes import take, wait_until, worker
from support.signals import simulated

EEG = {"rate": 100, "unit": "uV", "channels": ["Cz"]}


def test_the_asyncio_client_has_the_same_calls():
    def calls(kind):
        return {name for name in vars(kind) if not name.startswith("_")}

    assert calls(AsyncClient) == calls(Client)


@pytest.mark.broker
def test_the_asyncio_client_publishes_follows_and_corrects(kafka):
    async def main():
        async with AsyncClient(kafka) as client:
            labels, events = client.labels("bed", idle_exit=30), await client.events("bed")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(events.poll(10), 0.01)
            async with client.publisher("bed", **EEG) as feed:
                for part in np.split(simulated("sleep", 600), 20, 1):
                    await feed.send(part)
            got = []
            async for label in labels:
                got.append(json.loads(json.dumps(label.to_dict())))
                if len(got) == 3:
                    break
            assert [(each["recording"], each["window"]) for each in got] == [
                (feed.recording, n) for n in range(3)
            ]
            assert (await events.poll(30))[0].recording == feed.recording
            assert await client.correct(
                "bed", Correction("sleep", feed.recording, 1, "N2"), wait=30
            )
            assert json.dumps((await client.status("bed")).to_dict())

    with worker(kafka, "--partitions", 1):
        asyncio.run(main())


@pytest.mark.broker
def test_old_labels_are_dropped_and_counted_also_for_async_for(kafka, caplog):
    now = time.time()
    ages = {0: now - 500, 1: now - 100, 2: now, 3: None}

    async def windows(subscription):
        return [label.window async for label in subscription]

    with Client(kafka) as client:
        labels = client.labels(max_age=60, idle_exit=2)
        records.Publisher(kafka).labels(records.label(window=n, time=at) for n, at in ages.items())
        assert asyncio.run(windows(labels)) == [2, 3] and labels.too_old == 2
    assert "500 s old" in caplog.text or "501 s old" in caplog.text


@pytest.mark.broker
@pytest.mark.parametrize(
    ("layout", "moment", "reason"),
    [
        ({}, 1.8e12, "not ms or ns"),
        ({"rate": 50}, None, "rate too low"),
        ({"unit": "counts"}, None, "unknown unit"),
        ({"channels": ["ECG"]}, None, "ECG"),
        ({"recording": "r" * 300}, None, "recording's name"),
    ],
)
def test_a_publisher_refuses_at_once_what_a_worker_would_reject(kafka, layout, moment, reason):
    with Client(kafka) as client, client.publisher("bed", **EEG | layout) as feed:
        with pytest.raises(UserError, match=reason):
            feed.send(np.ones(100), time=moment)
        assert feed.index == 0


@pytest.mark.broker
def test_a_publisher_goes_by_the_model_that_the_workers_serve(kafka, tmp_path):
    shipped = load_bundle("sleep")
    shipped.changed(task=replace(shipped.task, min_rate=50.0)).save(tmp_path)
    with worker(kafka, "--partitions", 1, "--model", tmp_path), Client(kafka) as client:
        labels = client.labels()
        wait_until(lambda: client.status().workers)
        client.publisher("bed", **EEG | {"rate": 50}).send(simulated("sleep", 30, rate=50))
        assert take(labels, 1)
        with pytest.raises(UserError, match="unknown task 'slep'"):
            client.publisher("bed", **EEG, tasks=["slep"]).send(np.ones(100))


def test_a_result_is_a_data_frame_with_a_row_for_every_window():
    eeg = simulated("sleep", 180).copy()
    eeg[:, 3000:12_000] = np.nan
    result = classify(eeg, "sleep", rate=100, unit="uV", time=1e9)
    frame = result.to_polars()
    assert frame["label"].to_list() == result.labels and frame["p_W"].null_count() == 3
    assert frame["time"].to_list() == [1e9 + 30 * n for n in range(1, 7)]
    assert result.to_pandas()["status"].tolist() == ["ok", "gap", "gap", "gap", "ok", "ok"]


@pytest.mark.kafka
def test_asyncio_sends_keep_their_order_and_let_other_tasks_run(kafka):
    turns = []

    async def count_turns():
        while True:
            turns.append(await asyncio.sleep(0))

    async def main():
        async with AsyncClient(kafka) as client, client.publisher("bed", **EEG) as feed:
            await feed.send(np.zeros(1))
            other = asyncio.create_task(count_turns())
            for _ in range(1000):
                await feed.send(np.zeros(1))
            assert len(turns) > 20
            other.cancel()
            # The large ones go by the thread, and the small ones must not overtake them.
            await asyncio.gather(*(feed.send(np.zeros(n)) for n in (1, 200_000, 1, 1) * 3))

    asyncio.run(main())
    with Reader(kafka) as reader:
        held = reader.bounds(topic := kafka.topic("eeg"), range(12))
        sent = [decode_chunk(m.value()) for n in held for m in reader.read(topic, n, held[n])]
    assert [each.length for each in sent[1001:]] == [*(1, 200_000, 1, 1) * 3, 0]
    assert all(a.index + a.length == b.index for a, b in pairwise(sent))
