import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from physiostream.stream.kafka.embedded import embedded_broker
from physiostream.stream.kafka.settings import Kafka
from support.apache import ApacheKafka

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests reach only the brokers that they start, whatever the developer's shell has set.
for name in [name for name in os.environ if name.startswith("PHYSIOSTREAM_")]:
    if name != "PHYSIOSTREAM_DATA":
        del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--kafka", action="store_true", help="run broker tests on Apache Kafka")
    parser.addoption("--no-skips", action="store_true", help="fail a skipped test, except GPU ones")
    parser.addoption("--faults", type=int, default=10, help="how many faults the chaos test makes")
    parser.addoption("--chaos-seed", type=int, default=0)


def pytest_runtest_setup(item):
    if item.get_closest_marker("kafka") and not item.config.getoption("--kafka"):
        pytest.skip("needs Apache Kafka: run `make test-kafka`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.getoption("--no-skips")
        and not item.get_closest_marker("gpu")
    ):
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped and collector.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("PHYSIOSTREAM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the public data sets: set PHYSIOSTREAM_DATA to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """The address of the broker under test."""
    if request.config.getoption("--kafka"):
        with ApacheKafka(tmp_path_factory.mktemp("kafka")) as apache:
            yield apache.address
    else:
        with embedded_broker() as address:
            yield address


@pytest.fixture
def kafka(broker):
    return Kafka(broker, f"t{uuid.uuid4().hex[:8]}.")
