"""What release 0.1.0 stored opens whole."""

import shutil
from pathlib import Path

import msgspec
import pytest

from physiostream.cli.main import main
from physiostream.model.bundle import WEIGHTS, load_bundle
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task, read_manifest
from physiostream.stream.core import Core
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.messages.edits import decode_edit
from physiostream.stream.messages.records import Event, Label
from physiostream.stream.worker.checkpoint import decode_checkpoint
from physiostream.stream.worker.history import PastWindow
from support.signals import assert_same, resume, saved

HERE = Path(__file__).parent
ID = "ward@657a5d"


def stored(name):
    return (HERE / name).read_bytes()


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    folder = shutil.copytree(HERE / "bundle", tmp_path_factory.mktemp("released") / "bundle")
    assert main(["upgrade", str(folder)]) == 0
    return folder


def test_a_bundle_keeps_its_id_and_its_alarm_through_an_upgrade(upgraded):
    assert (read_manifest(upgraded)["version"], load_bundle(upgraded).id) == (2, ID)
    assert load_task(upgraded) == load_task(HERE / "bundle")
    assert load_task(upgraded).alarm == "seizure"


def test_a_damaged_bundle_is_refused(tmp_path):
    weights = shutil.copytree(HERE / "bundle", tmp_path / "bundle") / WEIGHTS
    weights.write_bytes(weights.read_bytes()[:-600] + bytes(100) + weights.read_bytes()[-500:])
    with pytest.raises(UserError, match="has changed since it was saved"):
        load_bundle(weights.parent)


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_checkpoint_resumes_with_its_samples_context_and_corrections(upgraded, rewritten):
    core = Core([Engine(upgraded if rewritten else HERE / "bundle", "cpu")])
    checkpoint = resume(core, stored("checkpoint.bin"))
    assert (checkpoint.offset, checkpoint.replaces) == (7, [b"0/abc/0/1"])
    if rewritten:
        resume(core, saved(core))
    core.edit("bed", decode_edit(stored("edit.bin")))
    outcomes = core.classifier.label(core.cut(decode_chunk(stored("chunk.bin")), "bed"))
    labels = msgspec.json.Decoder(Label).decode_lines(stored("labels.jsonl"))
    assert_same([each.label for each in outcomes], labels)
    assert [(o.label.id, o.label.model) for o in outcomes] == [(one.id, ID) for one in labels]
    events = msgspec.json.Decoder(Event).decode_lines(stored("events.jsonl"))
    assert [each.event for each in outcomes if each.event] == events


def test_a_history_record_has_the_signature_that_its_correction_had():
    past = msgspec.msgpack.decode(stored("history.bin"), type=PastWindow)
    (corrections,) = decode_checkpoint(stored("checkpoint.bin")).labelling.corrections.values()
    assert (past.window, past.model, past.signature) == (3, ID, corrections.atoms[0].embedding)


def test_a_checkpoint_from_a_later_release_is_refused():
    with pytest.raises(UserError, match="checkpoint format version 99"):
        decode_checkpoint(b"\x63" + stored("checkpoint.bin")[1:])
