#!/usr/bin/env python3
"""Run a single Apache Kafka node on loopback, without Docker. Needs Java 17+ and Maven."""

import argparse
import base64
import hashlib
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
POM = Path(__file__).with_name("pom.xml")
START_SECONDS = 120
STOP_SECONDS = 30
USERNAME = "physiostream"
SECURE_LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
_READY = b"Kafka Server started"


class KafkaFailed(Exception):
    """The node cannot run; the message says why."""


class LocalKafka:
    """A KRaft node whose data and log stay in `folder`, so that it can be started again.

    Port 0 picks a free one. `secure` adds the `SECURE_LISTENERS` on free ports, with a throw-away
    password and a self-signed certificate that serves as authority, server and client alike.
    """

    def __init__(
        self,
        folder: Path,
        *,
        port: int = 0,
        secure: bool = False,
        settings: dict[str, str] | None = None,
    ) -> None:
        self._more_settings = settings or {}
        self.folder = folder.resolve()
        self.secure = secure
        self.log = self.folder / "kafka.log"
        self.certificate = self.folder / "certificate.pem"
        self.key = self.folder / "key.pem"
        self.password_file = self.folder / "password"
        self.process: subprocess.Popen[bytes] | None = None
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        self._protocols |= SECURE_LISTENERS if secure else {}
        ports = _free_ports([port] + [0] * (len(self._protocols) - 1))
        self.addresses = {
            name: f"{HOST}:{number}" for name, number in zip(self._protocols, ports, strict=True)
        }
        self.address = self.addresses["PLAINTEXT"]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once the node takes requests."""
        java = _java_command()
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.secure:
            self._make_credentials()
        settings = self.folder / "server.properties"
        _write_private(settings, "".join(f"{k}={v}\n" for k, v in self._settings().items()))
        if not (self.folder / "data" / "meta.properties").exists():
            self._format(java, settings)
        with self.log.open("ab") as log:
            begins = log.tell()
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", settings], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self._await_ready(self.process, begins)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut down cleanly."""
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(STOP_SECONDS)
            finally:
                self.kill()

    def kill(self) -> None:
        """End the node as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self) -> None:
        """Start again with the same ports and data, after a clean stop if it is running."""
        self.stop()
        self.start()

    def _settings(self) -> dict[str, object]:
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        settings: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": (self.folder / "data").as_posix(),
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "inter.broker.listener.name": "PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            # After a crash the node waits out its own old session before it may register again.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.index.size.max.bytes": 1 << 20,
            **self._more_settings,
        }
        if not self.secure:
            return settings
        settings |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": self.key.read_text().replace("\n", " "),
            "ssl.keystore.certificate.chain": self.certificate.read_text().replace("\n", " "),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate.as_posix(),
            "listener.name.mtls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        }
        user = f'user_{USERNAME}="{self.password_file.read_text()}"'
        logins = {
            "plain": f"plain.PlainLoginModule required {user}",
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
        }
        for listener in ("sasl", "sasltls"):
            for mechanism, login in logins.items():
                name = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
                settings[name] = f"org.apache.kafka.common.security.{login};"
        return settings

    def _make_credentials(self) -> None:
        if not self.password_file.exists():
            _write_private(self.password_file, secrets.token_hex(16))
        if not self.certificate.exists():
            make_certificate(self.certificate, self.key)

    def _format(self, java: list[str], settings: Path) -> None:
        cluster = base64.urlsafe_b64encode(secrets.token_bytes(16)).decode().rstrip("=")
        words = ["format", f"--cluster-id={cluster}", f"--config={settings}"]
        if self.secure:
            user = f"[name={USERNAME},password={self.password_file.read_text()}]"
            words += [f"--add-scram=SCRAM-SHA-{bits}={user}" for bits in (256, 512)]
        # An argument file keeps the password out of the process list.
        arguments = self.folder / "format.args"
        quoted = [f'"{Path(word).as_posix()}"' for word in ("kafka.tools.StorageTool", *words)]
        _write_private(arguments, "\n".join(quoted))
        _run([*java, f"@{arguments}"], f"could not format {self.folder}")
        arguments.unlink()

    def _await_ready(self, process: subprocess.Popen[bytes], begins: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        said = b""
        with self.log.open("rb") as log:
            log.seek(begins)
            while _READY not in said:
                time.sleep(0.05)
                ended = process.poll() is not None
                said += log.read()
                if ended or time.monotonic() > deadline:
                    errors = re.findall(r".*(?:Exception|Error): .*", said.decode(errors="replace"))
                    raise KafkaFailed(f"Kafka did not start: {errors[0] if errors else self.log}")


def make_certificate(certificate: Path, key: Path) -> None:
    """Write a self-signed certificate for loopback, and its key."""
    request = f"req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN={USERNAME} -addext"
    names = f"subjectAltName=IP:{HOST},DNS:localhost"
    openssl = _program("openssl", "the secure listeners need OpenSSL")
    command = [openssl, *request.split(), names, "-out", str(certificate), "-keyout", str(key)]
    _run(command, "could not make a certificate")


def _java_command() -> list[str]:
    java = _program("java", "Apache Kafka needs Java 17 or later")
    found = re.search(r'version "(\d+)', _run([java, "-version"], "Java does not run"))
    if found and int(found[1]) < 17:
        raise KafkaFailed(f"Apache Kafka needs Java 17 or later, and {java} is older")
    # The quick compiler and the serial collector halve the start and suit a small heap.
    tuning = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    times = "-Dorg.slf4j.simpleLogger.showDateTime=true"
    return [java, *tuning, times, "-cp", str(_jars() / "*")]


def _jars() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "physiostream"
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.is_dir():
        maven = _program("mvn", "downloading Apache Kafka needs Maven")
        print(f"Downloading Apache Kafka's jars to {jars}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as partial:
            copy = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}/jars"]
            _run([maven, "-q", "-B", "-f", str(POM), *copy], "Maven could not download Kafka")
            if not jars.is_dir():
                Path(partial, "jars").rename(jars)
    return jars


def _program(name: str, need: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise KafkaFailed(f"{need}: install it, so that `{name}` is on the PATH")
    return path


def _run(command: list[str], failure: str) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise KafkaFailed(f"{failure}:\n{done.stdout[-2000:].strip()}")
    return done.stdout


def _write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)


def _free_ports(wanted: list[int]) -> list[int]:
    try:
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server((HOST, port))) for port in wanted]
            return [listener.getsockname()[1] for listener in sockets]
    except (OSError, OverflowError):
        raise KafkaFailed(f"port {wanted[0]} is not free: choose another with --port") from None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="default 9092; 0 picks a free one")
    parser.add_argument("--dir", type=Path, help="keep the data here (default: deleted on exit)")
    parser.add_argument("--secure", action="store_true", help="add TLS and SASL listeners")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            folder = args.dir or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            kafka = stack.enter_context(LocalKafka(folder, port=args.port, secure=args.secure))
            print(kafka.address, flush=True)
            if args.secure:
                notes = [f"{name}: {kafka.addresses[name]}" for name in SECURE_LISTENERS]
                notes += [f"certificate: {kafka.certificate}", f"key: {kafka.key}"]
                notes += [f"user: {USERNAME}", f"password file: {kafka.password_file}"]
                print(*notes, sep="\n", file=sys.stderr)
            assert kafka.process
            raise KafkaFailed(f"Kafka stopped by itself, with status {kafka.process.wait()}")
    except KeyboardInterrupt:
        return 0
    except (KafkaFailed, OSError) as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
