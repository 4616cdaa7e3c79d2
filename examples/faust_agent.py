"""A Faust agent of your own on `labels`: it prints each minute that a stream has walked.

PHYSIOSTREAM_BROKER=HOST:PORT python examples/faust_agent.py
"""

import json
import os
from collections import Counter

import faust

PREFIX = os.environ.get("PHYSIOSTREAM_TOPIC_PREFIX", "")
HOP_SECONDS = 1.28

app = faust.App(
    f"{PREFIX}minutes-walked",
    broker=f"kafka://{os.environ.get('PHYSIOSTREAM_BROKER', 'localhost:9092')}",
    topic_disable_leader=True,
    topic_allow_declare=False,
    web_enabled=False,
)
labels = app.topic(f"{PREFIX}labels", value_serializer="raw")


@app.agent(labels)
async def count_walking(records: faust.StreamT[bytes]) -> None:
    last: dict[tuple[str, str], int] = {}
    windows: Counter[str] = Counter()
    async for record in records:
        label = json.loads(record)
        stream, track = label["stream"], (label["stream"], label["recording"])
        # After a fault, a worker publishes some labels again.
        if label["task"] == "activity" and label["window"] > last.get(track, -1):
            last[track] = label["window"]
            if label["label"] == "walking":
                windows[stream] += 1
                minutes, seconds = divmod(windows[stream] * HOP_SECONDS, 60)
                if seconds < HOP_SECONDS:
                    print(f"{stream!r} has walked {minutes:.0f} min", flush=True)


if __name__ == "__main__":
    # `faust worker` would also open a web server on every interface.
    faust.Worker(
        app, quiet=True, loglevel="error", redirect_stdouts=False
    ).execute_from_commandline()
