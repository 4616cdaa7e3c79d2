"""A stream's own atoms, and the edits that change them.

An edit travels in the partition that holds the stream's chunks. Its place in that log decides
which windows it applies to, so every worker that reads the log gives the same labels.
"""

from hashlib import blake2b
from typing import Annotated, Literal

import msgspec

from physiostream.model.errors import UserError
from physiostream.stream.messages.chunk import check_version

VERSION = 1
MAGIC = b"\x93C"
MAX_ATOMS = 64


class PersonalAtom(msgspec.Struct, frozen=True, array_like=True):
    recording: str
    window: int
    label: str
    model: str
    """The model that made the embedding; it means nothing to another."""
    embedding: Annotated[bytes, msgspec.Meta(max_length=65_536)]
    """Little-endian float32."""


class Corrections(msgspec.Struct, frozen=True, array_like=True, cache_hash=True):
    """One stream's atoms for one task, oldest first."""

    stream: str
    task: str
    revision: str
    atoms: tuple[PersonalAtom, ...]


class Edit(msgspec.Struct, frozen=True):
    action: Literal["correct", "undo", "erase"]
    task: str
    atom: PersonalAtom
    """`undo` reads only its recording and window, and `erase` nothing."""
    version: int


def apply_edit(held: Corrections | None, stream: str, edit: Edit) -> Corrections | None:
    """Applying an edit twice is the same as once. Past the limit, the oldest atom goes."""
    window = edit.atom.recording, edit.atom.window
    kept = () if held is None or edit.action == "erase" else held.atoms
    atoms = [atom for atom in kept if (atom.recording, atom.window) != window]
    if edit.action == "correct":
        atoms = [*atoms, edit.atom][-MAX_ATOMS:]
    if not atoms:
        return None
    revision = blake2b(msgspec.msgpack.encode(atoms), digest_size=4).hexdigest()
    return Corrections(stream, edit.task, revision, tuple(atoms))


def encode_edit(edit: Edit) -> bytes:
    return MAGIC + msgspec.msgpack.encode(edit)


def decode_edit(value: bytes) -> Edit:
    try:
        edit = msgspec.msgpack.decode(value[len(MAGIC) :], type=Edit)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise UserError("the message is not JSON and not a well-formed binary chunk") from None
    check_version("correction", edit.version, VERSION)
    return edit
