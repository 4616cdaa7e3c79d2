"""A recording in a few figures: a night's sleep, its alarms, or the time in each class."""

from typing import Any

from physiostream.api.timeline import Timeline
from physiostream.api.writer import clock
from physiostream.replay.files.bout_table import printable
from physiostream.stream.labelling.bouts import Bout
from physiostream.stream.labelling.statistics import sleep_statistics

_CHANNELS_SHOWN = 6
_TITLES = {
    "recorded_s": "recorded",
    "unlabelled_s": "unlabelled",
    "total_sleep_s": "total sleep time",
    "sleep_efficiency": "sleep efficiency",
    "sleep_latency_s": "sleep latency",
    "persistent_latency_s": "to persistent sleep",
    "n3_latency_s": "N3 latency",
    "rem_latency_s": "REM latency",
    "waso_s": "wake after sleep onset",
    "persistent_waso_s": "after persistent sleep",
}
_SLEEP_SECONDS = {
    "total_sleep_s": "TST",
    "sleep_latency_s": "SOL",
    "persistent_latency_s": "LPS",
    "n3_latency_s": "N3_latency",
    "rem_latency_s": "REM_latency",
    "waso_s": "WASO",
    "persistent_waso_s": "WASO_LPS",
}


def overview(timeline: Timeline) -> dict[str, Any]:
    """Return the figures that docs/files.md defines. Keys that end in `_s` are seconds."""
    bouts, task = timeline.bouts, timeline.task
    seconds: dict[str, float] = dict.fromkeys(task.classes, 0.0)
    for bout in bouts:
        if bout.label is not None:
            seconds[bout.label] += bout.seconds
    recorded = bouts[-1].end - bouts[0].start if bouts else 0.0
    summary: dict[str, Any] = {
        "recording": timeline.recording.short_name,
        "task": task.name,
        "model": timeline.model,
        "recorded_s": round(recorded, 3),
        "unlabelled_s": round(sum(bout.seconds for bout in bouts if bout.label is None), 3),
        "withheld_windows": timeline.withheld,
        "seconds": {name: round(each, 3) for name, each in seconds.items()},
    }
    if task.summary == "sleep":
        summary |= _sleep(bouts)
    if task.alarm:
        summary |= {"alarm": task.alarm, f"{task.alarm}s": list(map(_alarm, timeline.alarms))}
    return summary


def summary_text(summary: dict[str, Any]) -> str:
    rows = [
        (title, _figure(key, summary[key]))
        for key, title in _TITLES.items()
        if key in summary and (summary[key] or key != "unlabelled_s")
    ]
    rows += [
        (f"  {status}", f"{count} windows") for status, count in summary["withheld_windows"].items()
    ]
    labelled = sum(summary["seconds"].values())
    for name, seconds in summary["seconds"].items():
        share = f"{seconds / labelled:7.1%}" if labelled else ""
        rows.append((name, clock(seconds) + share))
    if alarm := summary.get("alarm"):
        rows.append((f"{alarm} events", str(len(summary[f"{alarm}s"])) if labelled else "-"))
        for event in summary[f"{alarm}s"]:
            about = f"{event['duration_s']:.0f} s  {' '.join(event['channels'][:_CHANNELS_SHOWN])}"
            rows.append((f"  at {clock(event['onset_s'])}", about.rstrip()))
    head = f"{summary['recording']}: {summary['task']}, model-labelled by {summary['model']}"
    return "\n".join(map(printable, [head, *(f"  {name:<24}{value}" for name, value in rows)]))


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    return clock(value) if key.endswith("_s") else f"{value:.1%}"


def _sleep(bouts: list[Bout]) -> dict[str, float | None]:
    found = sleep_statistics(bouts) if bouts else {}
    total, wake = found.get("TST"), found.get("WAKE") or 0
    figures = {"sleep_efficiency": None if total is None else round(total / (total + wake), 4)}
    for key, name in _SLEEP_SECONDS.items():
        figures[key] = None if (minutes := found.get(name)) is None else round(60 * minutes, 4)
    return figures


def _alarm(bout: Bout) -> dict[str, Any]:
    times = {"onset_s": round(bout.start, 3), "duration_s": round(bout.seconds, 3)}
    return times | {"channels": list(bout.channels)}
