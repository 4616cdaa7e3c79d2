"""Whether a sensor is worn. Nobody lies as still as a table does for a whole hour."""

import msgspec

from physiostream.model.task import Task

UNWORN_SECONDS = 3600
_KNOCK_SECONDS = 5


class Wear(msgspec.Struct, gc=False):
    """Takes one track's windows in order, less its gaps."""

    resting: int = 0
    stirring: int = 0
    """Windows in a row that have moved, since it was last found unworn."""

    def is_unworn(self, task: Task, at_rest: bool) -> bool:
        hop = task.hop_seconds
        if at_rest:
            self.resting, self.stirring = self.resting + 1, 0
        elif self.resting * hop > UNWORN_SECONDS and self.stirring * hop < _KNOCK_SECONDS:
            # A knock on the table must not begin another hour of `still`.
            self.stirring += 1
        else:
            self.resting = self.stirring = 0
        return self.resting * hop > UNWORN_SECONDS
