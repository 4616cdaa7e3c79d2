"""Simulated beds for the monitor's tests, and ways to look at its page."""

import time

from support.signals import chunks, simulated

SCALP = simulated("seizure", 80)
CALM, SEIZURE = SCALP[:, 500:3500], SCALP[:, 4200:5800]
"""Thirty and sixteen seconds at 100 Hz."""


def send(client, stream, task, samples, *, size=100, start=0, began=None, end=False, **fields):
    """Send samples that end now, unless `began` gives the recording's start."""
    rate = 50 if task.startswith("activity") else 100
    first = time.time() - samples.shape[1] / rate if began is None else began + start / rate
    pieces = chunks(task, samples, size, start=start, time=first, **fields)
    pieces[-1].end = end
    for piece in pieces:
        client.send(stream, piece)
    client.flush()


def row_of(page, stream):
    return page.locator("#rows .row").filter(has=page.get_by_text(stream, exact=True))


def wait_for_ink(page, chart, tone="data[at + 2] - red > 80"):
    """Wait until a chart has saturated pixels, which its axes and grid never have."""
    script = """(canvas) => new Promise((done, fail) => {
        setTimeout(() => fail(new Error("the chart stayed blank")), 20000);
        const look = () => {
            const pen = canvas.getContext("2d");
            const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
            const inked = data.some((red, at) => at % 4 == 0 && data[at + 3] > 200 && TONE);
            inked ? done() : setTimeout(look, 100);
        };
        look();
    })"""
    page.locator(f"#{chart} canvas").evaluate(script.replace("TONE", tone))
