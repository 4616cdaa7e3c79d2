"""What one partition has to tell of its streams: rejections, at a bounded rate, and changes."""

from collections import OrderedDict
from dataclasses import dataclass, field

import msgspec

from physiostream.stream.messages.records import Rejection
from physiostream.stream.windowing.intake import Intake

_BURST = 20
_SECONDS_A_REJECTION = 10
_MOST_ACCOUNTS = 1024


class Account(msgspec.Struct, gc=False):
    """One stream's rejections."""

    last: Rejection
    count: int = 0
    refused: int = 0
    """Samples in the chunks that were refused whole."""
    skipped: int = 0
    clear_at: float = 0.0
    """When those that were published will have been paid for, at the steady rate."""


@dataclass
class Changes:
    """Since the last report."""

    recordings: dict[tuple[str, str], Intake] = field(default_factory=dict)
    accounts: dict[str, Account] = field(default_factory=dict)
    forgotten: dict[str, list[Intake]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.recordings) + len(self.accounts) + len(self.forgotten)


@dataclass
class Ledger:
    accounts: OrderedDict[str, Account] = field(default_factory=OrderedDict)
    """By stream; messages without a usable key share one."""
    corrected: dict[str, float] = field(default_factory=dict)
    """The streams that have corrections, and when each was last heard from."""
    changes: Changes = field(default_factory=Changes)

    def reject(self, rejection: Rejection, samples: int = 0) -> list[Rejection]:
        """Count a rejection; return it if it is also to be published."""
        stream, now = rejection.stream or "", rejection.time or 0.0
        account = self.accounts.setdefault(stream, Account(rejection))
        self.accounts.move_to_end(stream)
        if len(self.accounts) > _MOST_ACCOUNTS:
            self.accounts.popitem(last=False)
        if stream:
            self.changes.accounts[stream] = account
        account.last, account.count = rejection, account.count + 1
        account.refused += samples
        if account.clear_at - now > (_BURST - 1) * _SECONDS_A_REJECTION:
            account.skipped += 1
            return []
        account.clear_at = max(account.clear_at, now) + _SECONDS_A_REJECTION
        rejection.skipped, account.skipped = account.skipped, 0
        return [rejection]

    def touch(self, intake: Intake) -> None:
        self.changes.recordings[intake.stream, intake.recording] = intake

    def forget(self, stream: str) -> None:
        """The stream's recordings must have been touched."""
        changes = self.changes
        for kept in (self.accounts, self.corrected, changes.accounts):
            kept.pop(stream, None)
        keys = [key for key in changes.recordings if key[0] == stream]
        changes.forgotten.setdefault(stream, []).extend(map(changes.recordings.pop, keys))
