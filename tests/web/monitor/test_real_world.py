"""On Apache Kafka: crashes, TLS and SASL, a TLS proxy, and a clock that is wrong."""

import asyncio
import os
import re
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from physiostream.stream.client import Client
from physiostream.stream.kafka.settings import Kafka
from physiostream.web.monitor.server import serve
from physiostream.web.serving import serving
from support.apache import USERNAME, ApacheKafka
from support.beds import CALM, row_of, send, wait_for_ink
from support.browser import tab
from support.gateway import gateway
from support.processes import take, worker
from support.signals import simulated

pytestmark = [pytest.mark.kafka, pytest.mark.browser]
TOKEN = "a-token-for-this-test"
SKEWED = """
import sys, time
true, skew = time.time, float(sys.argv.pop(1))
time.time = lambda: true() + skew
from physiostream.cli.main import main
main()
"""


def test_labels_return_after_the_broker_comes_back_empty(tmp_path, page):
    with ApacheKafka(tmp_path) as apache:
        kafka, row = Kafka(apache.address), row_of(page, "bed-1")
        with serve(kafka) as url, Client(kafka) as listener:
            page.goto(url)
            expect(page.locator("#no-rows")).to_contain_text("No labels yet")
            # A topic made by the monitor would have Kafka's default settings.
            assert "labels" not in Producer(kafka.config()).list_topics(timeout=10).topics
            with worker(kafka, "--partitions", 1), Client(kafka) as client, gateway(kafka) as door:
                labels = listener.labels()
                send(client, "bed-1", "seizure", CALM, began=1e9)
                expect(row).to_contain_text("background")
                take(labels, 27)
                apache.kill()
                expect(page.locator("#connection")).to_have_text("No broker")
                shutil.rmtree(tmp_path)
                tmp_path.mkdir()
                apache.start()
                assert door.process.wait(30) == 1 and "lost its records" in door.log
            with worker(kafka, "--partitions", 1), Client(kafka) as client:
                send(client, "bed-1", "seizure", 0 * CALM[:, :600], began=1e9)
                expect(row).to_contain_text("Flat")
                expect(page.locator("#connection")).to_have_text("Live")
                assert take(labels, 1)[0].status == "flat"
        apache.kill()


@contextmanager
def tls_proxy(apache, port):
    """It ends TLS, and passes the bytes on."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(apache.certificate, apache.key)

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)

    relays = []

    async def relay(*outer):
        relays.append(asyncio.current_task())
        inner = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(outer[0], inner[1]), copy(inner[0], outer[1]))

    @asynccontextmanager
    async def server(listener):
        running = await asyncio.start_server(relay, sock=listener, ssl=context)
        yield
        running.close()
        for each in relays:
            each.cancel()
        await asyncio.gather(*relays, return_exceptions=True)

    with serving("proxy", "127.0.0.1", 0, server) as address:
        yield f"https://{address}/"


def test_on_tls_and_sasl_behind_a_proxy_with_a_clock_that_is_an_hour_off(tmp_path, browser):
    with ApacheKafka(tmp_path, secure=True) as apache, Client(apache.address) as client:
        settings = {"TLS_CA": apache.certificate, "SASL_MECHANISM": "SCRAM-SHA-512"}
        settings |= {"SASL_USERNAME": USERNAME, "SASL_PASSWORD_FILE": apache.password_file}
        settings |= {"MONITOR_TOKEN": TOKEN, "BROKER": apache.addresses["SASLTLS"]}
        env = os.environ | {f"PHYSIOSTREAM_{name}": str(each) for name, each in settings.items()}
        with worker(client.kafka, "--partitions", 1):
            for skew in ("3600", "-3600"):
                line = [sys.executable, "-P", "-c", SKEWED, skew, "monitor", "--port", "0"]
                with ExitStack() as stack:
                    monitor = stack.enter_context(
                        subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=env)
                    )
                    stack.callback(monitor.kill)
                    url = stack.enter_context(
                        tls_proxy(apache, urlsplit(monitor.stdout.readline()).port)
                    )
                    page = stack.enter_context(tab(browser, ignore_https_errors=True))
                    page.goto(f"{url}#token={TOKEN}&stream={skew}&task=sleep&window=0")
                    send(client, skew, "sleep", simulated("sleep", 60), size=3000)
                    expect(page.locator("#current-facts")).to_have_text(
                        re.compile(r"% · [2-9] s ago")
                    )
                    wait_for_ink(page, "trace")
                    page.get_by_role("button", name="REM", exact=True).click()
                    expect(page.locator("#outcome")).to_contain_text("In force")
        apache.kill()
