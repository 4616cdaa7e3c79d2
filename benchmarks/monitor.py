"""The monitor under made-up activity labels at their live rate, with Chromium scrolling it.

python benchmarks/monitor.py [STREAMS] [SECONDS]
python benchmarks/monitor.py night    # opening a finished night, on Apache Kafka
"""

import itertools
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from physiostream.stream.kafka.embedded import embedded_broker
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.topics import SETTINGS, create_topics

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from load import Load, fill

from support.apache import ApacheKafka
from support.browser import chromium, tab
from support.processes import COMMAND, wait_until, worker
from support.records import TASKS, Publisher, label

SCROLL = """(seconds) => new Promise((done) => {
    const list = document.getElementById("scroller"), frames = [];
    let blank = 0;
    performance.clearResourceTimings();
    performance.setResourceTimingBufferSize(10000);
    const frame = (now) => {
        frames.push(now);
        const bottom = list.querySelector(".row:last-child").getBoundingClientRect().bottom;
        blank += bottom < list.getBoundingClientRect().bottom;
        list.scrollTop = (now - frames[0]) % 30000;
        if (now - frames[0] < 1000 * seconds) return requestAnimationFrame(frame);
        const requests = performance.getEntriesByType("resource").map((entry) => entry.duration);
        done({ frames, blank, requests });
    };
    requestAnimationFrame(frame);
})"""


def publish(kafka: Kafka, streams: int) -> None:
    publisher, task, began = Publisher(kafka), TASKS["activity"], time.monotonic()
    for window in itertools.count():
        publisher.labels(
            label(f"wrist-{n}", window, task.classes[(n + window // 5) % 5], task=task.name)
            for n in range(streams)
        )
        time.sleep(max(0, began + (window + 1) * task.hop_seconds - time.monotonic()))


def main(streams: int = 10_000, seconds: int = 20) -> None:
    with embedded_broker() as address, chromium() as browser, tab(browser) as page:
        feed = multiprocessing.get_context("spawn").Process(
            target=publish, args=(Kafka(address), streams), daemon=True
        )
        feed.start()
        command = [*COMMAND, "monitor", "--broker", address, "--port", "0"]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as monitor:
            try:
                page.goto(monitor.stdout.readline())
                page.locator("[data-count=all]", has_text=f"{streams:,}").wait_for()
                monitor.cpu_percent()
                seen = page.evaluate(SCROLL, seconds)
                cpu, memory = monitor.cpu_percent(), monitor.memory_info().rss
            finally:
                monitor.terminate()
                feed.terminate()
    frames = np.diff(seen["frames"])
    print(f"{streams} streams, scrolled at 1,000 px/s for {seconds} s")
    print(f"frames: {1000 / frames.mean():.0f} a second, p99 {np.percentile(frames, 99):.0f} ms")
    print(f"frames with rows missing: {seen['blank'] / len(frames):.1%}")
    print(
        "requests: median {:.0f} ms, p99 {:.0f} ms".format(
            *np.percentile(seen["requests"], [50, 99])
        )
    )
    print(f"server: {cpu:.0f}% of a core, {memory / 1e6:.0f} MB")


def night(streams: int = 101, seconds: int = 8 * 3600) -> None:
    """All streams share one partition, and send a chunk for each second."""
    with tempfile.TemporaryDirectory() as folder, ApacheKafka(Path(folder)) as apache:
        create_topics(kafka := Kafka(apache.address), SETTINGS, 1)
        with worker(kafka) as running:
            fill(kafka, Load("sleep", streams), range(-1, seconds))
            wait_until(lambda: running.metric("physiostream_chunks_total") > streams * seconds, 600)
            running.stop()
        command = [*COMMAND, "monitor", "--broker", apache.address, "--port", "0"]
        with (
            psutil.Popen(command, stdout=subprocess.PIPE, text=True) as monitor,
            chromium() as browser,
            tab(browser) as page,
        ):
            try:
                page.goto(url := monitor.stdout.readline().strip())
                page.locator("[data-count=all]", has_text=str(streams)).wait_for()
                began = time.monotonic()
                page.goto(f"{url}#stream=stream-7&task=sleep&window=100")
                for part, selector in {
                    "the whole hypnogram": "#timeline[aria-busy=false] canvas",
                    "an early window's samples": "#trace canvas",
                }.items():
                    page.locator(selector).wait_for()
                    print(f"{part}: {time.monotonic() - began:.2f} s")
            finally:
                monitor.terminate()


if __name__ == "__main__":
    night() if sys.argv[1:] == ["night"] else main(*map(int, sys.argv[1:]))
