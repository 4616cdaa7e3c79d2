"""Bytewax, with each stream's samples in a stateful step that its recovery store snapshots."""

import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from bytewax import operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import run_main
from plain import Plain

broker, prefix, task = sys.argv[1:4]
plain = Plain(task)


class Cutting(op.StatefulBatchLogic):
    def __init__(self, held: bytearray | None) -> None:
        self.held = held

    def on_batch(self, messages: list) -> tuple[list, bool]:
        for message in messages:
            self.held = plain.cut(message.key, self.held, message.value)
        return plain.labels(), self.RETAIN

    def snapshot(self) -> bytearray:
        return bytearray(self.held)


flow = Dataflow("labels")
source = KafkaSource(
    [broker], [prefix + plain.task.topic], add_config={"fetch.queue.backoff.ms": "10"}
)
keyed = op.flat_map_batch(
    "key", op.input("in", flow, source), lambda batch: [(each.key.decode(), each) for each in batch]
)
records = op.flat_map_batch(
    "record",
    op.stateful_batch("label", keyed, Cutting),
    lambda batch: [KafkaSinkMessage(*made) for _, made in batch],
)
op.output("out", records, KafkaSink([broker], f"{prefix}labels"))
with tempfile.TemporaryDirectory() as folder:
    init_db_dir(Path(folder), 1)
    run_main(
        flow, epoch_interval=timedelta(seconds=60), recovery_config=RecoveryConfig(Path(folder))
    )
