import signal
import socket
import subprocess
import sys

import psutil
import pytest

from physiostream.stream.kafka.settings import Kafka
from support.apache import SCRIPT


def run(*words, **options):
    command = [sys.executable, SCRIPT, *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@pytest.mark.kafka
def test_node_serves_on_loopback_and_stops_with_the_script():
    with subprocess.Popen(
        [sys.executable, SCRIPT, "--port", "0"], stdout=subprocess.PIPE
    ) as script:
        try:
            Kafka(script.stdout.readline().decode().strip()).check()
            (java,) = psutil.Process(script.pid).children()
            listening = [c.laddr.ip for c in java.net_connections() if c.status == "LISTEN"]
        finally:
            script.send_signal(signal.SIGTERM)
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert script.returncode == 0
    assert not java.is_running()


def test_missing_java_is_one_line(tmp_path):
    done = run("--port", "0", env={"PATH": str(tmp_path)})
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "Java 17" in done.stderr


def test_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run("--port", str(port))
    assert done.returncode == 1
    assert done.stderr == f"port {port} is not free: choose another with --port\n"
