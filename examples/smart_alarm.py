"""Wake a sleeper from light sleep in the half hour before a deadline, or else at the deadline.

python examples/smart_alarm.py bed-7 07:00
"""

import argparse
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta

from physiostream.api import Client, Label

LIGHT = {"W", "N1", "REM"}
EPOCHS = 2
EARLY_SECONDS = 30 * 60
FRESH_SECONDS = 90


def wait_for_moment(
    poll: Callable[[float], list[Label]], deadline: float, clock: Callable[[], float] = time.time
) -> str:
    """Return, with the reason, when it is time to ring."""
    # Labels say how things stand. An event would tell only of a change, perhaps long before.
    latest: deque[Label] = deque(maxlen=EPOCHS)
    while (now := clock()) < deadline:
        latest += (label for label in poll(1) if label.task == "sleep")
        light = len(latest) == EPOCHS and all(label.label in LIGHT for label in latest)
        # A worker that catches up after an outage publishes labels that are long past.
        fresh = light and abs(now - (latest[-1].time or 0)) < FRESH_SECONDS
        if fresh and now > deadline - EARLY_SECONDS:
            return f"you are in {latest[-1].label}"
    return "the deadline came"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream")
    parser.add_argument("at", type=lambda text: datetime.strptime(text, "%H:%M").time())
    args = parser.parse_args()
    deadline = datetime.combine(datetime.now(), args.at)
    if deadline < datetime.now():
        deadline += timedelta(days=1)
    with Client() as client:
        reason = wait_for_moment(client.labels(args.stream).poll, deadline.timestamp())
    print(f"\aWake up: {reason}")


if __name__ == "__main__":
    main()
