"""What a device's owner is told when samples get no label: the likely cause, and the cure."""

import msgspec

from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.windowing.intake import Intake
from physiostream.stream.windowing.routes import same_rate

_OWN_ID = "give each device its own stream id"


class Notice(msgspec.Struct, gc=False):
    stream: str
    reason: str
    offset: int


def _notice(intake: Intake, reason: str) -> Notice:
    return Notice(intake.stream, f"recording {intake.recording!r}: {reason}", intake.offset)


def misfit(before: Intake, chunk: Chunk | None, dropped: int) -> Notice:
    """Why the samples of `before` and the chunk after them make no one recording."""
    cause = (
        f"index {before.last_index} is out of place. It is corrupt, an old chunk came again, or "
        f"two devices share this stream: check the link, and {_OWN_ID}"
    )
    if chunk and not same_rate(chunk.layout.rate, before.layout.rate):
        cause = "`rate` keeps changing: send the device's nominal rate in every chunk"
    elif chunk and before.last_index < chunk.index < before.next:
        step, length = chunk.index - before.last_index, before.next - before.last_index
        cause = f"`index` rose by {step} after {length} samples: count samples, not packets"
    elif chunk and chunk.index == before.last_index:
        cause = f"two devices seem to share this stream, with the same `index`: {_OWN_ID}"
        if before.taken == before.next - before.last_index:
            cause = (
                f"`index` stays at {chunk.index} with other samples: count the samples from the "
                f"recording's start, and {_OWN_ID}"
            )
    return _notice(before, f"{dropped} samples were dropped; {cause}" if dropped else cause)


def late(intake: Intake, samples: int) -> Notice:
    return _notice(
        intake,
        f"{samples} samples came after their window had its record, and are too few to label on "
        "their own: send chunks in order",
    )


def two_senders(intake: Intake) -> Notice:
    return _notice(
        intake,
        "it goes on beside a later one of the same name. Two devices seem to share this stream, "
        f"and each is labelled as a recording of its own: {_OWN_ID}",
    )


def too_short(intake: Intake) -> Notice:
    return _notice(
        intake,
        f"it closed after {intake.taken} samples, before its first window was whole: keep one "
        "`recording` name for all of its chunks, and set `end` on the last only",
    )


def wrong_rate(intake: Intake, shown: float) -> Notice:
    return _notice(
        intake,
        f"`rate` is {intake.layout.rate:g} Hz, and `time` shows about {shown:.3g}. The labels go "
        "by `rate`, and are wrong if it is: send the true rate, and each chunk's time of sampling",
    )
