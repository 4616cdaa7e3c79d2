"""Wake a sleeper from light sleep in the half hour before a deadline, or else at the deadline.

python examples/smart_alarm.py bed-7 07:00
"""

import argparse
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from physiostream.api import Client, Event

LIGHT = {"W", "N1", "REM"}
EARLY_SECONDS = 30 * 60
FRESH_SECONDS = 90


def wait_for_moment(
    poll: Callable[[float], list[Event]], deadline: float, clock: Callable[[], float] = time.time
) -> str:
    """Return, with the reason, when it is time to ring."""
    while clock() < deadline:
        # Only the latest change says how things stand.
        for event in [event for event in poll(1) if event.task == "sleep"][-1:]:
            # A worker that catches up after an outage publishes changes that are long past.
            fresh = event.time is not None and abs(clock() - event.time) < FRESH_SECONDS
            if fresh and event.state in LIGHT and clock() > deadline - EARLY_SECONDS:
                return f"{event.state} began"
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
        reason = wait_for_moment(client.events(args.stream).poll, deadline.timestamp())
    print(f"\aWake up: {reason}")


if __name__ == "__main__":
    main()
