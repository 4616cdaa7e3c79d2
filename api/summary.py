"""A recording in a few figures: a night's sleep, its alarms, or the time in each class."""

from typing import Any

from physiostream.api.timeline import Timeline
from physiostream.api.writer import clock, printable
from physiostream.model.task import STAGES
from physiostream.stream.labelling.bouts import Bout

_CHANNELS_SHOWN = 6
_TITLES = {
    "recorded_s": "recorded",
    "unlabelled_s": "unlabelled",
    "total_sleep_s": "total sleep time",
    "sleep_efficiency": "sleep efficiency",
    "sleep_latency_s": "sleep latency",
    "n3_latency_s": "N3 latency",
    "rem_latency_s": "REM latency",
    "waso_s": "wake after sleep onset",
}


def summarise(timeline: Timeline) -> dict[str, Any]:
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
        summary |= _sleep(bouts, seconds)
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


def _sleep(bouts: list[Bout], seconds: dict[str, float]) -> dict[str, float | None]:
    asleep = [bout for bout in bouts if bout.label in STAGES[1:]]
    total, labelled = sum(bout.seconds for bout in asleep), sum(seconds.values())

    def latency(stage: str) -> float | None:
        return next((bout.start - asleep[0].start for bout in asleep if bout.label == stage), None)

    waso = None
    if asleep:
        within = (bout for bout in bouts if asleep[0].start < bout.start < asleep[-1].start)
        waso = sum(bout.seconds for bout in within if bout.label == "W")
    figures = {
        "total_sleep_s": total if labelled else None,
        "sleep_efficiency": total / labelled if labelled else None,
        "sleep_latency_s": asleep[0].start - bouts[0].start if asleep else None,
        "n3_latency_s": latency("N3"),
        "rem_latency_s": latency("REM"),
        "waso_s": waso,
    }
    return {key: None if value is None else round(value, 4) for key, value in figures.items()}


def _alarm(bout: Bout) -> dict[str, Any]:
    times = {"onset_s": round(bout.start, 3), "duration_s": round(bout.seconds, 3)}
    return times | {"channels": list(bout.channels)}
