import pytest

from physiostream.stream.client import Client
from physiostream.stream.kafka.settings import Kafka
from physiostream.web.monitor.server import serve
from support.browser import chromium, tab
from support.processes import worker
from support.records import Publisher


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with tab(browser, timezone_id="Europe/Dublin", locale="en-GB") as opened:
        yield opened


@pytest.fixture
def publisher(kafka):
    return Publisher(kafka)


@pytest.fixture
def url(kafka):
    with serve(kafka) as address:
        yield address


@pytest.fixture(scope="module")
def ward(broker, request):
    """A client of a running worker, and a monitor's address. Tests share them."""
    kafka = Kafka(broker, f"{request.path.stem}.")
    with (
        worker(kafka, "--evidence", "--partitions", 1),
        Client(kafka) as client,
        serve(kafka) as url,
    ):
        yield client, url
