"""The signal that a task reads from an EDF, EDF+ or BDF file."""

from bisect import bisect_right
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from physiostream.model.errors import UserError
from physiostream.model.task import Floats
from physiostream.replay.files.choice import Choice, Lead, combine
from physiostream.replay.files.edf_file import EdfFile
from physiostream.replay.files.signal import Signal

_MAX_BLOCK_SAMPLES = 1 << 18


def edf_signal(edf: EdfFile, choice: Choice) -> Signal:
    """Return it with the file's names and units, at the rate of its fastest channel."""
    leads, notes = _leads(edf, choice)
    per_record = max(edf.samples_per_record[n] for lead in leads for n, _ in lead.terms)
    if not edf.record_seconds > 0:
        raise UserError("the header gives its records no duration, so the rate is unknown")
    own_rate = round(per_record / edf.record_seconds, 9)
    records = edf.records
    # Bytes after the stated records are not known to be samples, unless they are whole records.
    if edf.spare_bytes and 0 < edf.stated_records < records:
        records = edf.stated_records
    starts, first_records = _runs(edf, records, per_record, own_rate)
    counts = np.diff([*first_records, records]).tolist()
    runs = tuple((start, start + n * per_record) for start, n in zip(starts, counts, strict=True))

    def read(start: int, stop: int) -> Floats:
        run = bisect_right(starts, start) - 1
        record, skip = divmod(start - starts[run], per_record)
        record += first_records[run]
        end = record - (start - stop - skip) // per_record

        def row(n: int) -> NDArray[np.float64]:
            if (own := edf.samples_per_record[n]) == per_record:
                return edf.samples(n, record, end)[skip : skip + stop - start]
            values = edf.samples(n, record, min(end + 1, records))
            moments = np.arange(skip, skip + stop - start) * own / per_record
            return np.interp(moments, np.arange(len(values)), values)

        return combine(leads, row)

    if len(runs) > 1:
        missing = (runs[-1][1] - records * per_record) / own_rate
        notes.append(f"the recording was paused {len(runs) - 1} time(s), for {missing:g} s in all")
    return Signal(
        own_rate,
        tuple(lead.name for lead in leads),
        tuple(lead.unit for lead in leads),
        runs,
        read,
        edf.time,
        edf.clock,
        surrogate="surrogate" in edf.transducers[leads[0].terms[0][0]].lower(),
        notes=(*notes, *_losses(edf, records)),
        block=min(_MAX_BLOCK_SAMPLES // len(leads), edf.block_records * per_record),
        marks=edf.annotations,
    )


def _leads(edf: EdfFile, choice: Choice) -> tuple[list[Lead], list[str]]:
    signals = [
        n
        for n, label in enumerate(edf.labels)
        if n not in edf.annotation_signals and not (edf.is_bdf and label.lower() == "status")
        if edf.samples_per_record[n]
    ]
    if not signals:
        raise UserError("it holds annotations and no signal: name the recording's own file")
    names, units = [edf.labels[n] for n in signals], [edf.units[n] for n in signals]
    leads = [
        lead._replace(terms=tuple((signals[at], factor) for at, factor in lead.terms))
        for lead in choice.leads(names, units)
    ]
    counts, least = edf.samples_per_record, choice.task.min_rate * edf.record_seconds
    if unasked := choice.task.every_channel and choice.channel is None:
        usable = {n: each for each in leads if edf.is_calibrated(n := each.terms[0][0])}
        usual = mode(counts[n] for n in usable or signals)
        # At another rate, only a channel that is named after its place is the same kind of signal.
        alike = (n for n in usable if counts[n] >= least and choice.kind.is_place(edf.labels[n]))
        kept = {*alike, *(n for n in usable if counts[n] == usual)}
        leads = [usable[n] for n in sorted(kept)] or leads
    picked = [n for lead in leads for n, _ in lead.terms]
    for n in picked:
        if not edf.is_calibrated(n):
            raise UserError(
                f"channel {edf.labels[n]!r} has no usable range in the header, so its scale is "
                "unknown: name another with --channel"
            )
        if counts[n] < least and counts[n] < max(counts[each] for each in picked):
            raise UserError(f"channel {edf.labels[n]!r} has under {choice.task.min_rate:g} Hz")
    chosen = ", ".join(repr(lead.name) for lead in leads)
    if unasked:
        chosen = "all but " + ", ".join(repr(edf.labels[n]) for n in signals if n not in picked)
    return leads, [f"using {chosen} of {len(signals)} channels"] * (len(signals) > len(leads))


def _runs(edf: EdfFile, records: int, per_record: int, rate: float) -> tuple[list[int], list[int]]:
    """Return the sample index and the record at which each unbroken run begins."""
    starts, first_records = [0], [0]
    onsets = edf.record_onsets(records) if edf.discontinuous else []
    for record, onset in enumerate(onsets):
        expected = starts[-1] + (record - first_records[-1]) * per_record
        late = (onset - onsets[0]) * rate - expected
        if late <= -per_record / 2:
            raise UserError(f"record {record + 1} of this EDF+D file begins before the last ended")
        # Writers round onsets, so less than a sample is no pause.
        if late > 0.99:
            starts.append(expected + round(late))
            first_records.append(record)
    return starts, first_records


def _losses(edf: EdfFile, records: int) -> list[str]:
    notes, seconds = [], edf.record_seconds
    if edf.stated_records > records:
        notes.append(
            f"the file is cut short: {records * seconds:g} s are whole, and the last "
            f"{(edf.stated_records - records) * seconds:g} s that the header promises are lost"
        )
    elif edf.stated_records != records:
        notes.append(f"the header does not count the records; the file's size gives {records}")
    if edf.spare_bytes and edf.stated_records <= records:
        notes.append("the bytes after the last whole record are left out")
    if edf.time is None and not edf.date_withheld:
        notes.append("the start date or time is impossible, so labels carry no clock time")
    return notes
