"""Ring the terminal's bell in deep sleep, and stop as soon as it is in doubt.

python examples/closed_loop.py bed-7

The device sends its chunks with `tasks=["sleep", "sleep-fast"]`, and with times.
"""

import argparse
import asyncio
from collections.abc import AsyncIterable, Callable

from physiostream.api import AsyncClient, Label

IN_A_ROW = 5
SURE = 0.7


async def stimulate_in_n3(labels: AsyncIterable[Label], stimulate: Callable[[], object]) -> None:
    """Each cue needs a label of its own, so none is given when labels stop."""
    streak, expected = 0, None
    async for label in labels:
        if label.task == "sleep-fast":
            deep = label.probabilities is not None and label.probabilities["N3"] >= SURE
            follows = (label.recording, label.window) == expected
            streak = (streak * follows + 1) * deep
            expected = label.recording, label.window + 1
            if streak >= IN_A_ROW:
                stimulate()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream")
    async with AsyncClient() as client:
        labels = client.labels(parser.parse_args().stream, max_age=3)
        await stimulate_in_n3(labels, lambda: print("\acue", flush=True))


if __name__ == "__main__":
    asyncio.run(main())
