"""The real commands, as processes."""

import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

COMMAND = [sys.executable, "-P", "-m", "physiostream.cli"]


def wait_until(condition, seconds=60, what="the condition"):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


def take(subscription, count):
    got = []
    wait_until(
        lambda: got.extend(subscription.poll(0.1)) or len(got) >= count, what=f"{count} records"
    )
    return got


def kafka_options(kafka):
    return ["--broker", kafka.broker, "--topic-prefix", kafka.prefix]


def run(*words, kafka=None, check=True, timeout=120, **options):
    line = [*COMMAND, *map(str, words), *(kafka_options(kafka) if kafka else [])]
    done = subprocess.run(line, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


class Worker:
    def __init__(self, kafka, *words, env=None):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "worker.log")
        line = [*COMMAND, "worker", *kafka_options(kafka), *map(str, words)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(line, stdout=log, stderr=log, env=env)

    @property
    def log(self):
        return self._log.read_text()

    def wait_ready(self, times=1):
        def ready():
            assert self.process.poll() is None, self.log
            return self.log.count("Ready:") >= times

        wait_until(ready, 90, "the worker")
        return self

    def get(self, path):
        """The status and body of a health or metrics page."""
        address = re.search(r"http://[\d.:]+", self.log)[0]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(address + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name):
        """The sum over a metric's label sets."""
        rows = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        return sum(map(float, rows))

    def stop(self):
        self.process.terminate()
        return self.process.wait(40)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def worker(kafka, *words, env=None):
    """A worker that is ready, and is killed afterwards."""
    started = Worker(kafka, *words, env=env)
    try:
        yield started.wait_ready()
    finally:
        started.kill()
        print(started.log)
