import math
import time

import pytest
from playwright.sync_api import expect

from physiostream.stream.client import Client
from support.browser import chromium, tab
from support.gateway import gateway
from support.processes import worker
from support.signals import simulated

pytestmark = [pytest.mark.broker, pytest.mark.browser]
SENSORS = ("accelerometer", "linear-acceleration", "gyroscope")


def move(page, devtools, samples, until):
    """Play (3, n) samples at 50 Hz through Chromium's emulated sensor, in real time."""
    began = time.monotonic()
    for step in range(10**6):
        seconds = time.monotonic() - began
        assert seconds < 60, page.locator("body").inner_text()
        xyz = 9.80665 * samples[:, math.floor(seconds * 50) % samples.shape[1]]
        reading = {"xyz": dict(zip("xyz", xyz.tolist(), strict=True))}
        devtools.send(
            "Emulation.setSensorOverrideReadings", {"type": SENSORS[0], "reading": reading}
        )
        if step % 100 == 0 and page.locator("#label").inner_text() in until:
            return


def test_the_page_streams_its_motion_and_shows_the_label_across_a_restart(kafka):
    with Client(kafka) as client:
        token = client.token("my phone")
    with worker(kafka, "--partitions", 1), chromium() as browser, tab(browser) as page:
        devtools, scenes = page.context.new_cdp_session(page), simulated("activity", 140)
        for sensor in SENSORS:
            devtools.send("Emulation.setSensorOverrideEnabled", {"enabled": True, "type": sensor})
            rest = {"type": sensor, "reading": {"xyz": {"x": 0, "y": 0, "z": 0}}}
            devtools.send("Emulation.setSensorOverrideReadings", rest)
        with gateway(kafka, "--tokens") as first:
            page.goto(f"{first.address}/#stream=my%20phone&token={token}")
            page.get_by_role("button", name="Start").click()
            move(page, devtools, scenes[:, :1000], ["walking"])
        expect(page.locator("#note")).to_contain_text("Not connected")
        with gateway(kafka, "--tokens", "--port", first.address.rpartition(":")[2]):
            move(page, devtools, scenes[:, 1000:2000], ["still"])
