"""A correction as workers pass it on: an edit of a stream's personal atoms.

An edit travels in the partition that holds the stream's chunks. Its place in that log decides
which windows it applies to, so every worker that reads the log gives the same labels.
"""

from typing import Annotated, Literal

import msgspec

from physiostream.model.errors import UserError
from physiostream.stream.messages.chunk import check_version

VERSION = 1
MAGIC = b"\x93C"


class PersonalAtom(msgspec.Struct, frozen=True, array_like=True):
    recording: str
    window: int
    label: str
    model: str
    """The model that made the embedding; it means nothing to another."""
    embedding: Annotated[bytes, msgspec.Meta(max_length=65_536)]
    """Little-endian float32."""


class Edit(msgspec.Struct, frozen=True):
    action: Literal["correct", "undo", "erase", "forget"]
    """`forget` erases the stream's recordings too."""
    task: str
    """Empty for every task."""
    atom: PersonalAtom
    """`undo` reads only its recording and window; `erase` and `forget` read nothing."""
    version: int


def wipe(action: Literal["erase", "forget"]) -> Edit:
    return Edit(action, "", PersonalAtom("", 0, "", "", b""), VERSION)


def encode_edit(edit: Edit) -> bytes:
    return MAGIC + msgspec.msgpack.encode(edit)


def decode_edit(value: bytes) -> Edit:
    try:
        edit = msgspec.msgpack.decode(value[len(MAGIC) :], type=Edit)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise UserError("the message is not JSON and not a well-formed binary chunk") from None
    check_version("correction", edit.version, VERSION)
    return edit
