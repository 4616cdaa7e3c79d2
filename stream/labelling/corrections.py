"""A stream's corrections, and their fit: what the model applies, made once for each revision."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

import msgspec
import numpy as np

from physiostream.model.engine import Engine
from physiostream.model.personal import Personal
from physiostream.stream.messages.edits import Edit, PersonalAtom

MAX_ATOMS = 64
# A fit takes about as much memory as the corrections that it is made from.
CACHED_ATOMS = 2**19


class Corrections(msgspec.Struct, frozen=True, cache_hash=True):
    """One stream's atoms for one task, oldest first."""

    stream: str
    task: str
    revision: str
    atoms: tuple[PersonalAtom, ...]


def apply_edit(held: Corrections | None, stream: str, edit: Edit) -> Corrections | None:
    """Applying an edit twice is the same as once. Past the limit, the oldest atom goes."""
    window = edit.atom.recording, edit.atom.window
    kept = () if held is None or edit.action in ("erase", "forget") else held.atoms
    atoms = [atom for atom in kept if (atom.recording, atom.window) != window]
    if edit.action == "correct":
        atoms = [*atoms, edit.atom][-MAX_ATOMS:]
    if not atoms:
        return None
    revision = blake2b(msgspec.msgpack.encode(atoms), digest_size=4).hexdigest()
    return Corrections(stream, edit.task, revision, tuple(atoms))


@dataclass(frozen=True)
class Fit:
    revision: str
    places: tuple[int, ...]
    """Which of the stream's atoms it holds."""
    personal: Personal

    def atoms(self, corrections: Corrections) -> Sequence[PersonalAtom]:
        if len(self.places) == len(corrections.atoms):
            return corrections.atoms
        return [corrections.atoms[place] for place in self.places]


class Fits:
    """The latest fit of each stream and model. Those least recently used make room."""

    def __init__(self, most_atoms: int = CACHED_ATOMS) -> None:
        self._fits: OrderedDict[tuple[str, str], Fit] = OrderedDict()
        self._room = most_atoms

    def __len__(self) -> int:
        return len(self._fits)

    def of(self, engine: Engine, corrections: Corrections) -> Fit | None:
        """Return None when no atom is of use to this model."""
        key = corrections.stream, engine.id
        fit = self._fits.get(key)
        if fit is not None:
            if fit.revision == corrections.revision:
                self._fits.move_to_end(key)
                return fit
            self._room += len(self._fits.pop(key).places)
        fit = _fit(engine, corrections)
        if fit is not None:
            self._fits[key] = fit
            self._room -= len(fit.places)
            while self._room < 0:
                self._room += len(self._fits.popitem(last=False)[1].places)
        return fit


def _fit(engine: Engine, corrections: Corrections) -> Fit | None:
    classes, size, atoms = engine.task.classes, engine.signature_size, corrections.atoms
    places = [
        place
        for place, atom in enumerate(atoms)
        if atom.model == engine.id and atom.label in classes and len(atom.embedding) == 4 * size
    ][-MAX_ATOMS:]
    if not places:
        return None
    signatures = np.frombuffer(b"".join(atoms[place].embedding for place in places), "<f4")
    signatures = signatures.reshape(len(places), size)
    # Any Kafka client can write an edit. What the model made is finite and of unit length.
    sound = (np.abs(signatures) <= 1.001).all(1)
    if not sound.any():
        return None
    places = [place for place, is_sound in zip(places, sound, strict=True) if is_sound]
    labels = np.array([classes.index(atoms[place].label) for place in places])
    return Fit(corrections.revision, (*places,), Personal.fit(engine, signatures[sound], labels))
