import weakref
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from physiostream.model.errors import UserError
from physiostream.replay.files import rows, text_signal
from support.recordings import (
    ACTIVITY,
    IMU,
    SEIZURE,
    SLEEP,
    START,
    UNIX_START,
    one,
    samples_of,
    simulated,
)

MOTION = simulated(IMU, 150).round(5)
T = np.arange(MOTION.shape[1]) / 50


def table(header="time,x,y,z", time="{:.2f}".format, columns=MOTION[:3], times=T, separator=","):
    body = [
        [*([time(t)] if time else []), *(f"{value:.6f}" for value in values)]
        for t, values in zip(times, columns.T, strict=True)
    ]
    lines = [header.replace(",", separator)] * bool(header) + [separator.join(row) for row in body]
    return "\n".join(lines) + "\n"


def dated(spelling, cut=None):
    return lambda t: (START + timedelta(seconds=t)).strftime(spelling)[:cut]


@pytest.fixture
def read(tmp_path):
    def read(text, task=ACTIVITY, **options):
        (path := tmp_path / "walk.csv").write_bytes(text.encode())
        recording = one(path, task, **options)
        return recording, samples_of(recording, task)

    return read


SPELLINGS = {
    "plain": table(),
    "tabs": table(separator="\t"),
    "bars": table(separator="|"),
    "aligned with spaces": table(separator="   ", time="  {:.2f}".format),
    "comma and space": table(separator=", "),
    "decimal commas": table(separator=";").replace(".", ","),
    "quoted decimal commas": '"'
    + table(separator='";"').replace(".", ",").replace(";", ",").replace("\n", '"\n"')[:-1],
    "titles": 'Walk "2, Monday\nRate,50,,\n\n' + table(),
    "blank first line": "\n" + table(),
    "blank lines and a footer": table().replace("\n", "\n\n") + "End of data\n",
    "byte order mark and CRLF": "\ufeff" + table().replace("\n", "\r\n"),
    "CR alone": table().replace("\n", "\r"),
    "trailing separator": table().replace("\n", ",\n"),
    "no header": table(""),
    "commented header": table("# t,ax,ay,az"),
    "z y x": table("time,z,y,x", columns=MOTION[2::-1]),
    "a row of units": table("time,x,y,z\ns,g,g,g"),
    "a row of dashes": table("time,x,y,z\n-,-,-,-"),
    "units as suffixes": table("time_s,acc_x_g,acc_y_g,acc_z_g"),
    "units of time alone": table("time,x,y,z\ns,-,-,-"),
    "a week's nanoseconds since boot": table("", time=lambda t: f"{6.1e14 + t * 1e9:.0f}"),
    "a rate in the titles": "// Sampling frequency (Hz): 50.0\n" + table("x,y,z", None),
    "milliseconds": table(time=lambda t: f"{t * 1e3:.0f}"),
    "nanoseconds since boot": table(time=lambda t: f"{1.5e12 + t * 1e9:.0f}"),
    "a row number first": table(",time,x,y,z", time=lambda t: f"{t * 50:.0f},{t:.2f}"),
    "times of day over midnight": table(time=dated("%H:%M:%S.%f")),
    "minutes and seconds": table(time=dated("%M:%S.%f")),
    "newest first": table(columns=MOTION[:3, ::-1], times=T[::-1]),
    "gravity apart": table(
        "time,"
        + ",".join(f"{part}.{axis}" for part in ("gravity", "userAcceleration") for axis in "xyz"),
        columns=np.vstack([MOTION[:3] * 0.25, MOTION[:3] * 0.75]),
    ),
}
CLOCKS = {
    "Unix seconds": table(time=lambda t: f"{UNIX_START + t:.2f}"),
    "Unix ms": table(time=lambda t: f"{(UNIX_START + t) * 1e3:.0f}"),
    "Unix ns": table(time=lambda t: str(round((UNIX_START + t) * 1e3) * 10**6)),
    "ISO": table(time=dated("%Y-%m-%dT%H:%M:%S.%fZ")),
    "ISO in a zone": table(time=lambda t: dated("%Y-%m-%dT%H:%M:%S.%f+02:00")(t + 7200)),
    "dates, no header": table("", time=dated("%Y-%m-%d %H:%M:%S.%f", -3)),
    "day first": table(time=dated("%d.%m.%Y %H:%M:%S,%f"), separator=";"),
    "month by name": table(time=dated("%d %b %Y %H:%M:%S.%f")),
    "UTC in words": table(time=dated("%Y/%m/%d %H:%M:%S.%f UTC")),
    "month first": table(time=dated("%m/%d/%Y %I:%M:%S.%f %p")),
    "date and time apart": table("Date,Time,x,y,z", time=dated("%d/%m/%y,%H:%M:%S.%f")),
    "a start and zone in titles": f"Start time,{START + timedelta(hours=2)}\nTime Zone,GMT +02\n"
    + table(),
    "a start date, and times of day": f"Start date,{START.date()}\nStart time,{START.time()}\n"
    + table(time=dated("%H:%M:%S.%f")),
    "whole seconds": table(time=dated("%Y-%m-%d %H:%M:%S")),
}


@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize("name", [*SPELLINGS, *CLOCKS])
def test_every_spelling_gives_the_same_signal(read, name, in_parts, monkeypatch):
    if in_parts:
        monkeypatch.setattr(rows, "PART_BYTES", 100_000)
        monkeypatch.setattr(text_signal, "BLOCK_ROWS", 2010)
    recording, samples = read({**SPELLINGS, **CLOCKS}[name])
    assert (recording.rate, recording.signal.units) == (50, ("g", "g", "g"))
    assert recording.time == (pytest.approx(UNIX_START, abs=1e-4) if name in CLOCKS else None)
    np.testing.assert_allclose(samples, MOTION[:3], atol=1e-5)


@pytest.mark.parametrize(
    "header", ["time,x,y,z", "Time (s)," + ",".join(f"Acceleration {a} (m/s^2)" for a in "xyz")]
)
def test_gravity_or_the_header_tells_the_unit(read, header):
    assert read(table(header, columns=MOTION[:3] * 9.81))[0].signal.units == ("m/s^2",) * 3


@pytest.mark.parametrize(("factor", "unit"), [(1, "rad/s"), (180 / np.pi, "deg/s")])
def test_movement_tells_a_gyroscopes_unit(read, factor, unit):
    columns = np.vstack([MOTION[:3], MOTION[3:] * factor])
    assert read(table("", columns=columns), IMU)[0].signal.units[3:] == (unit,) * 3


def test_uneven_times_are_put_on_an_even_grid(read):
    times = np.cumsum(np.random.default_rng(0).uniform(0.012, 0.028, 1000))
    wave = np.array([np.sin(4 * times) / 4, np.zeros(1000), np.ones(1000)])
    recording, samples = read(table(time="{:.6f}".format, columns=wave, times=times))
    grid = times[0] + np.arange(recording.length) / recording.rate
    assert recording.seconds == pytest.approx(np.ptp(times), abs=0.04)
    np.testing.assert_allclose(samples[0, :-1], np.sin(4 * grid[:-1]) / 4, atol=1e-3)


def test_a_pause_becomes_a_gap_and_costs_no_memory(read):
    recording, samples = read(table(times=T + 3e7 * (T >= 60)))
    assert recording.signal.runs == ((0, 3000), (1_500_003_000, 1_500_007_500))
    np.testing.assert_allclose(samples, MOTION[:3], atol=1e-5)


def test_rows_stamped_a_packet_at_a_time_are_spaced_out(read):
    recording, samples = read(table(time="{:.4f}".format, times=np.arange(len(T)) // 10 * 0.2))
    assert recording.rate == 50
    np.testing.assert_allclose(samples, MOTION[:3], atol=1e-5)


def test_a_date_that_could_be_either_way_round_gives_no_time(read):
    recording, _ = read(
        table(time=dated("03/04/2024 10:00:%S.%f"), times=T[:2000], columns=MOTION[:3, :2000])
    )
    assert recording.time is None
    assert "day- or month-first" in recording.signal.notes[-1]


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("header", ["", "Fpz-Cz\n"])
def test_one_column_of_eeg_is_read_with_a_rate_and_unit(read, decimal, header):
    eeg = simulated(SLEEP, 30)
    text = header + table("", None, eeg, eeg[0]).replace(".", decimal)
    np.testing.assert_allclose(read(text, SLEEP, rate=100, unit="uV")[1], eeg, atol=1e-4)


def test_jitter_in_its_stamps_does_not_smear_eeg(read):
    eeg = simulated(SLEEP, 30)
    times = np.arange(3000) / 256 + np.random.default_rng(0).uniform(0, 0.003, 3000)
    recording, samples = read(table("timestamps,AF7 (uV)", "{:.3f}".format, eeg, times), SLEEP)
    assert recording.rate == 256
    np.testing.assert_allclose(samples, eeg, atol=1e-4)


def test_a_rate_that_is_not_round_is_found(read):
    text = table("t,T3 (uV)", "{:.3f}".format, simulated(SEIZURE, 5), np.arange(868) / 173.61)
    assert read(text, SEIZURE)[0].rate == 173.61


def test_actigraphs_raw_export_gives_its_rate_in_the_title(read):
    title = "Data File Created By ActiGraph GT3X+ at 50 Hz\nEpoch Period (hh:mm:ss) 00:00:00\n"
    recording, samples = read(
        title + table("Accelerometer X,Accelerometer Y,Accelerometer Z", None)
    )
    assert recording.rate == 50
    np.testing.assert_allclose(samples, MOTION[:3], atol=1e-5)


def test_an_empty_cell_is_a_missing_sample(read):
    lines = table("x,y,z", None).splitlines()
    lines[11] = "1.0,,NaN"
    _, samples = read("\n".join(lines), rate=50)
    assert np.argwhere(np.isnan(samples)).tolist() == [[1, 10], [2, 10]]


def test_a_first_row_of_missing_samples_is_not_the_header(read):
    _, samples = read(table("x,y,z\nn/a,n/a,0.5", None), rate=50)
    np.testing.assert_allclose(samples[:, 1:], MOTION[:3], atol=1e-5)


def test_milli_g_is_told_by_the_header_or_by_gravity_and_thousands_may_be_grouped(read):
    for header in ("t;x [mg];y [mg];z [mg]", "t;x;y;z"):
        body = (
            f"{t:.2f};" + ";".join(f"{1000 * v:,.2f}" for v in row)
            for t, row in zip(T, MOTION[:3].T, strict=True)
        )
        recording, samples = read("\n".join([header, *body]))
        assert recording.signal.units == ("mg",) * 3
        np.testing.assert_allclose(samples, 1000 * MOTION[:3], atol=0.01)


def test_a_sensor_that_tumbles_has_gravity(read):
    turning = np.array([np.sin(3 * T), 0 * T, np.cos(3 * T)])
    assert read(table(columns=turning))[0].signal.units == ("g",) * 3


def test_options_name_the_time_column_its_unit_and_a_rate_near_the_files(read):
    text = table("ticks,x,y,z", time=lambda t: f"{t * 1e4:.0f}")
    assert read(text, time_column="ticks", time_unit="1e-4")[0].rate == 50
    recording, samples = read(table(), rate=50.5)
    assert recording.rate == 50.5
    np.testing.assert_allclose(samples, MOTION[:3], atol=1e-5)


@pytest.mark.parametrize("rate", [250, 256, 500])
@pytest.mark.parametrize("burst", [1, 5, 12, 40])
@pytest.mark.parametrize("within", [0, 0.001])
def test_eeg_that_arrives_in_bursts_keeps_every_row(read, rate, burst, within):
    eeg, number = simulated(SLEEP, 60), np.arange(6000)
    delays = np.random.default_rng(burst).exponential(0.006, 6000)[number // burst]
    arrivals = (number // burst + 1) * burst / rate + delays + number % burst * within
    text = table("time,AF7 (uV)", "{:.3f}".format, eeg, np.maximum.accumulate(arrivals))
    recording, samples = read(text, SLEEP)
    assert (recording.rate, recording.signal.runs) == (rate, ((0, 6000),))
    np.testing.assert_allclose(samples, eeg, atol=1e-4)


@pytest.mark.parametrize("lost", [0.05, 0.45, 0.5])
@pytest.mark.parametrize("packet", [1, 12])
@pytest.mark.parametrize("clock", ["time", "Sample Index"])
def test_lost_rows_of_eeg_stay_missing_and_the_rest_keep_their_places(read, lost, packet, clock):
    eeg = simulated(SLEEP, 60)
    kept = np.repeat(np.random.default_rng(1).random(6000 // packet) > lost, packet)
    kept[[0, -1]] = True
    stamps = np.flatnonzero(kept) / (256 if clock == "time" else 1)
    text = table(f"{clock},C4 (uV)", "{:.7g}".format, eeg[:, kept], stamps)
    recording, _ = read(text, SLEEP, rate=None if clock == "time" else 256)
    assert recording.rate == 256
    got = recording.signal.padded(0, recording.length)
    np.testing.assert_allclose(got, np.where(kept, eeg, np.nan), atol=1e-4)


def test_motion_is_bridged_over_a_few_lost_rows_and_not_over_many(read):
    kept = np.random.default_rng(0).random(len(T)) > np.where(T < 75, 0.01, 0.45)
    recording, _ = read(table(columns=MOTION[:3, kept], times=T[kept]))
    missing = np.isnan(recording.signal.padded(0, len(T) - 10)[0])
    assert not missing[:3600].any() and missing[3900:].mean() == pytest.approx(0.45, abs=0.03)


def test_a_lead_is_derived_and_a_unit_that_is_not_utf8_is_named(read, tmp_path):
    eeg = simulated(SLEEP, 30)
    text = table("C4 (uV),A1 (mV)", None, np.vstack([3 * eeg, eeg / 500]), eeg[0])
    np.testing.assert_allclose(read(text, SLEEP, rate=100, channel="C4-A1")[1], eeg, atol=2e-3)
    (tmp_path / "a.csv").write_bytes(table("C4 (\xb5V)", None, eeg, eeg[0]).encode("cp1252"))
    with pytest.raises(UserError, match="other than UTF-8"):
        one(tmp_path / "a.csv", SLEEP, rate=100).signal  # noqa: B018


def test_samples_are_let_go_with_the_copy_that_read_them(tmp_path):
    (tmp_path / "a.csv").write_text(table())
    listed = one(tmp_path / "a.csv", ACTIVITY)
    held = weakref.ref(replace(listed).signal)
    assert held() is None and listed.length == len(T)


LINEAR = MOTION[:3] - np.repeat(MOTION[:3].reshape(3, -1, 100).mean(2), 100, 1)
REFUSALS = {
    "without gravity": table(columns=LINEAR),
    "without gravity .linear": table(columns=LINEAR * 9.81),
    "without gravity .linear or": table(
        "t," + ",".join(f"Linear Acceleration {a} (m/s^2)" for a in "xyz")
    ),
    "activity counts": table(columns=np.abs(MOTION[:3] * 300).round()),
    "ActiGraph epoch file": "Epoch Period (hh:mm:ss) 00:00:05\n" + table(),
    "said to be g, but": table("t,x (g),y (g),z (g)", columns=MOTION[:3] * 9.81),
    "give --rate": table("x,y,z", None),
    "too coarse": table(time=dated("%Y-%m-%d %H:%M")),
    "runs back 59.98 s": table(times=T % 60),
    "line 502: 'oops'": table().replace("\n10.00,", "\n10.00,oops,"),
    "line 2: '#DIV/0!'": table().replace("\n0.00,", "\n0.00,#DIV/0!,"),
    "'1,234' could be thousands": "t;x (mg);y (mg);z (mg)\n0;987;1;1\n20;1,234;1;1\n",
    "needs z": table("time,x,y,light"),
    "such as --channel": table("", columns=MOTION[:4]),
    "holds rotation": table("t,x (rad/s),y (rad/s),z (rad/s)", columns=MOTION[3:]),
    "row 7501 is stamped years after": table() + "1e18,1,0,0\n",
    "no rows of numbers": "",
    "UTF-8": table().encode("utf-16-le").decode(),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_cannot_be_labelled_is_refused_by_name(read, reason):
    with pytest.raises(UserError, match=f"walk.csv: .*{reason}"):
        read(REFUSALS[reason])
