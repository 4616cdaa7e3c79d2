"""Corrections and evidence through the core, with no broker."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from physiostream.model.engine import Engine
from physiostream.stream.core import Core
from physiostream.stream.labelling.corrections import Fits, apply_edit
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.messages.edits import VERSION, Edit, PersonalAtom
from support.bundles import CONTEXT, random_bundle


@pytest.fixture(scope="module", params=[(), CONTEXT], ids=["plain", "context"])
def engine(request):
    bundle = random_bundle(context=request.param)
    return Engine(bundle.changed(task=replace(bundle.task, hop=128, checks="basic")), "cpu")


def signal(seed, windows=6):
    """Windows that differ in pitch and level, which even an untrained encoder tells apart."""
    random = np.random.default_rng(seed)
    pitch, level = random.uniform(0.1, 2, (2, 3, windows, 1))
    waves = level**2 * np.sin(pitch * np.arange(128)) + 0.1 * random.normal(size=(3, windows, 128))
    return waves.reshape(3, -1)


def cut(core, stream, samples, recording="first", index=0):
    chunk = Chunk.of(
        samples, rate=50, unit="g", channels=("x", "y", "z"), recording=recording, index=index
    )
    return core.cut(chunk, stream)


def send(core, *args, **options):
    return core.classifier.label(cut(core, *args, **options))


def atom_of(outcome, label=None, **changes):
    was = outcome.label
    label = label or min(was.probabilities, key=was.probabilities.get)
    atom = PersonalAtom(was.recording, was.window, label, was.model, outcome.signature)
    return msgspec.structs.replace(atom, **changes)


def edit(core, stream, atom, action="correct"):
    core.edit(stream, Edit(action, "toy", atom, VERSION))
    return atom.label


def chances(outcomes):
    return np.array([list(outcome.label.probabilities.values()) for outcome in outcomes])


def test_the_same_signal_sent_again_gets_the_corrected_label(engine):
    core = Core([engine])
    wanted = [edit(core, "s", atom_of(outcome)) for outcome in send(core, "s", signal(0))]
    later = send(core, "s", signal(0), index=6 * 128)
    another_day = send(core, "s", signal(0), "second")
    assert [o.label.label for o in later] == [o.label.label for o in another_day] == wanted
    assert len({o.label.revision for o in later + another_day} - {None}) == 1


def test_the_later_of_two_corrections_of_one_signal_stands(engine):
    core = Core([engine])
    for recording, label in enumerate("aabca"):
        edit(core, "s", atom_of(send(core, "s", signal(0), f"r{recording}")[2], label))
        assert send(core, "s", signal(0), f"check{recording}")[2].label.label == label


@pytest.mark.parametrize("action", ["undo", "erase"])
def test_taking_a_correction_back_restores_the_labels(engine, action):
    core = Core([engine])
    before = send(core, "s", signal(0))
    atom = atom_of(before[1])
    edit(core, "s", atom)
    assert send(core, "s", signal(0), "second")[1].label.label == atom.label
    edit(core, "s", atom, action)
    after = send(core, "s", signal(0), "third")
    np.testing.assert_array_equal(chances(after), chances(before))
    assert after[1].label.revision is None


def test_corrections_change_no_batch_mate_and_no_batch_mate_changes_them(engine):
    core = Core([engine])
    plain = send(core, "plain", signal(0))
    for outcome in send(core, "own", signal(0))[:3]:
        edit(core, "own", atom_of(outcome))
    alone = [core.classifier.label([window])[0] for window in cut(core, "own", signal(0), "alone")]
    pairs = zip(*(cut(core, name, signal(0), "both") for name in ("plain", "own")), strict=True)
    mixed = core.classifier.label([window for pair in pairs for window in pair])
    np.testing.assert_allclose(chances(mixed[::2]), chances(plain), atol=1e-5)
    np.testing.assert_allclose(chances(mixed[1::2]), chances(alone), atol=1e-4)
    assert {outcome.label.revision for outcome in mixed[::2]} == {None}


def test_a_correction_applies_from_the_next_window_cut_even_within_one_batch(engine):
    core = Core([engine])
    atom = atom_of(send(core, "s", signal(0))[0])
    windows = cut(core, "s", signal(0), "before")
    edit(core, "s", atom)
    outcomes = core.classifier.label([*windows, *cut(core, "s", signal(0), "after")])
    assert outcomes[0].label.label != outcomes[6].label.label == atom.label


def test_atoms_that_the_model_cannot_use_change_nothing(engine):
    core = Core([engine])
    before = send(core, "s", signal(0))
    filled = [np.full(engine.signature_size, x, "<f4").tobytes() for x in (np.nan, np.inf, 1e30)]
    faults = [{"model": "toy@000000"}, {"label": "z"}, {"embedding": b"abc"}]
    faults += [{"embedding": embedding} for embedding in filled]
    for outcome, fault in zip(before, faults, strict=True):
        edit(core, "s", atom_of(outcome, **fault))
    after = send(core, "s", signal(0), "second")
    np.testing.assert_array_equal(chances(after), chances(before))
    assert after[0].label.revision is None
    wanted = edit(core, "s", atom_of(after[0]))
    assert send(core, "s", signal(0), "third")[0].label.label == wanted


def test_an_unfamiliar_window_gets_a_label_once_it_is_corrected():
    bundle = random_bundle(max_misfit=1e-3)
    core = Core([Engine(bundle.changed(task=replace(bundle.task, checks="basic")), "cpu")])
    first = send(core, "s", signal(0))
    assert {outcome.label.status for outcome in first} == {"unfamiliar"}
    edit(core, "s", atom_of(first[0], "b"))
    again = send(core, "s", signal(0), "second")
    assert (again[0].label.status, again[0].label.label) == ("ok", "b")
    assert "unfamiliar" in {outcome.label.status for outcome in again}


def test_evidence_names_the_heaviest_atoms_and_a_correction_by_its_window(engine):
    core = Core([engine], evidence=True, embeddings=True)
    outcome = send(core, "s", signal(0))[4]
    evidence = outcome.label.evidence
    weights = [atom.weight for atom in evidence.atoms]
    assert list(evidence.residuals) == ["a", "b", "c"]
    assert weights == sorted(weights, reverse=True) and 0 < sum(weights) <= 1.001
    assert all(atom.label == "abc"[int(atom.source[4:]) % 3] for atom in evidence.atoms)
    assert np.linalg.norm(outcome.label.embedding) == pytest.approx(1, abs=1e-4)

    wanted = edit(core, "s", atom_of(outcome))
    atoms = send(core, "s", signal(0), "second")[4].label.evidence.atoms
    assert (atoms[0].label, atoms[0].source) == (wanted, "correction of window 4 of first")
    assert sum(atom.weight for atom in atoms) <= 1.001


def test_fits_are_reused_until_the_corrections_change_and_are_bounded(engine):
    outcomes = send(Core([engine]), "s", signal(0))
    edits = [Edit("correct", "toy", atom_of(outcome), VERSION) for outcome in outcomes]
    fits, one = Fits(most_atoms=4), apply_edit(None, "s", edits[0])
    assert fits.of(engine, one) is fits.of(engine, one)
    assert fits.of(engine, apply_edit(one, "s", edits[1])).places == (0, 1)
    for stream in range(10):
        fits.of(engine, apply_edit(None, str(stream), edits[0]))
    assert len(fits) == 4


def test_corrections_of_one_bout_carry_over_to_a_bout_like_it_and_not_to_another_activity():
    def bout(hz, size, seed):
        random = np.random.default_rng(seed)
        phase = 2 * np.pi * np.cumsum(hz + 0.2 * random.normal(size=1600)) / 50
        steps = size * np.stack([0.4 * np.sin(phase / 2), 0.3 * np.cos(phase), np.sin(phase) ** 3])
        return steps + [[0], [0], [1]] + 0.01 * random.normal(size=steps.shape)

    def labels(*args):
        return [outcome.label.label for outcome in send(core, "s", *args)]

    core = Core([Engine("activity", "cpu")])
    rest, before = labels(bout(1.8, 0, 2), "rest"), labels(bout(1.8, 0.4, 1), "before")
    wanted = min(("walking", "upstairs", "downstairs"), key=before.count)
    for outcome in send(core, "s", bout(1.8, 0.4, 0))[::4]:
        core.edit("s", Edit("correct", "activity", atom_of(outcome, wanted), VERSION))
    assert before.count(wanted) < 0.2 * len(before)
    assert labels(bout(1.8, 0.4, 1), "after").count(wanted) > 0.8 * len(before)
    assert labels(bout(1.8, 0, 2), "rest again") == rest
