"""Vendors' exports, rebuilt from their layouts around simulated signals."""

import struct
import sys
import zipfile
from datetime import timedelta

import mne
import numpy as np
import pytest
from scipy.io import savemat

from physiostream.api import classify, summarise
from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from support.recordings import (
    ACTIVITY,
    IMU,
    SLEEP,
    START,
    UNIX_START,
    edit,
    one,
    samples_of,
    simulated,
    write_edf,
    write_night,
)

G, SCALP = 9.80665, load_task("seizure")
MOTION, EEG = simulated(IMU, 12).round(4), simulated(SLEEP, 30).round(1)
T, MOMENTS = np.arange(600) / 50, [START + timedelta(seconds=n / 50) for n in range(600)]


def lines(head, *columns, between=","):
    return head + "".join(between.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


# Each export's text, what one g is in it, and whether it states its start.
EXPORTS = {
    "ActiGraph": (
        lines(
            "--- Data File Created By ActiGraph GT3X+ date format d/M/yyyy at 50 Hz ---\n"
            f"Start Time {START:%H:%M:%S}\nStart Date {START:%d/%m/%Y}\n-----\n"
            "Accelerometer X,Accelerometer Y,Accelerometer Z\n",
            *MOTION[:3],
        ),
        1,
        True,
    ),
    "Empatica": (
        lines(f"{UNIX_START}, " * 2 + f"{UNIX_START}\n50.0, 50.0, 50.0\n", *MOTION[:3] * 64),
        1,
        True,
    ),
    "GENEActiv": (
        lines(
            "Device Type,GENEActiv\nMeasurement Frequency,50.0 Hz\nTime Zone,GMT +01\n\n",
            [f"{each + timedelta(hours=1):%Y-%m-%d %H:%M:%S:%f}"[:-3] for each in MOMENTS],
            *MOTION[:3],
            *np.ones((3, 600), int),
        ),
        1,
        True,
    ),
    "Physics Toolbox": (lines("\ntime,gFx,gFy,gFz,ax,ay,az\n", T, *MOTION), 1, False),
    "Shimmer": (
        lines(
            '"sep=\t"\nS_Timestamp_Unix_CAL'
            + "".join(f"\tS_Accel_{kind}_{axis}_CAL" for kind in ("WR", "LN") for axis in "XYZ")
            + "\nms"
            + "\tm/(s^2)" * 6
            + "\n",
            1000 * (UNIX_START + T),
            *MOTION[3:],
            *MOTION[:3] * G,
            between="\t",
        ),
        G,
        True,
    ),
    "Xsens": (
        lines(
            "// Update Rate: 50.0Hz\nPacketCounter\tSampleTimeFine\tAcc_X\tAcc_Y\tAcc_Z\n",
            (65_300 + np.arange(600)) % 65_536,
            200 * np.arange(600),
            *MOTION[:3] * G,
            between="\t",
        ),
        G,
        False,
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("vendor", EXPORTS)
def test_a_vendors_table_gives_its_rate_start_and_axes(tmp_path, vendor, newline):
    text, one_g, dated = EXPORTS[vendor]
    (tmp_path / "a.csv").write_text(text, newline=newline)
    recording = one(tmp_path / "a.csv", ACTIVITY)
    assert recording.rate == 50 and recording.time == (
        pytest.approx(UNIX_START, abs=1e-3) if dated else None
    )
    np.testing.assert_allclose(samples_of(recording, ACTIVITY) / one_g, MOTION[:3], atol=1e-4)


@pytest.mark.parametrize(
    "header",
    [
        "",
        "Sample Index, EXG Channel 0, Accel Channel 0, Other, Other, Time (Formatted), Timestamp\n",
    ],
)
def test_openbci_is_counted_at_its_stated_rate_from_its_unix_time(tmp_path, header):
    number = np.arange(3000)
    arrival = number // 120 * 0.48
    text = lines(
        "%OpenBCI Raw EEG Data\n%Number of channels = 1\n%Sample Rate = 250.0 Hz\n" + header,
        *(number % 256, EEG[0], *np.zeros((3, 3000))),
        [f"09:30:{each:06.3f}" for each in arrival],
        (1000 * (UNIX_START + arrival)).round(),
        between=", ",
    )
    (tmp_path / "a.txt").write_text(text)
    recording = one(tmp_path / "a.txt", SCALP)
    assert (recording.rate, recording.time, recording.signal.units) == (250, UNIX_START, ("uV",))
    np.testing.assert_allclose(samples_of(recording, SCALP), EEG, atol=1e-4)


def sensor_logger(*names):
    gravity = G * MOTION[:3].mean(1, keepdims=True) + 0 * T
    sensors = {
        "Accelerometer": G * MOTION[:3] - gravity,
        "Gravity": gravity,
        "Gyroscope": MOTION[3:],
    }
    sensors |= dict.fromkeys((*names, "Magnetometer"), G * MOTION[:3])
    stamps = [round(1000 * (UNIX_START + t)) * 10**6 for t in T]
    files = {
        f"{name}.csv": lines("time,seconds_elapsed,z,y,x\n", stamps, T, *rows[::-1])
        for name, rows in sensors.items()
    }
    return files | {
        "Metadata.csv": "version,recording timezone\n3,Asia/Kolkata\n",
        "Annotation.csv": "",
    }


def phyphox():
    def table(name, unit, rows):
        return lines(
            '"Time (s)"' + "".join(f',"{name} {a} ({unit})"' for a in "xyz") + "\n", T, *rows
        )

    return {
        "Accelerometer.csv": table("Acceleration", "m/s^2", G * MOTION[:3]),
        "Gravity.csv": table("Gravity", "m/s^2", G * MOTION[:3].mean(1, keepdims=True) + 0 * T),
        "Gyroscope.csv": table("Gyroscope", "rad/s", MOTION[3:]),
        "meta/time.csv": '"event","experiment time","system time","system time text"\n'
        f'"START",0.0E0,{UNIX_START},"UTC+05:30"\n"PAUSE",6,{UNIX_START + 6},"UTC+05:30"\n'
        f'"START",6,{UNIX_START + 66},"UTC+05:30"\n',
    }


@pytest.mark.parametrize("files", [sensor_logger(), sensor_logger("TotalAcceleration"), phyphox()])
def test_an_apps_zip_or_folder_is_one_recording_on_its_clock(tmp_path, files):
    with zipfile.ZipFile(path := tmp_path / "walk.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.extractall(tmp_path / "walk")
    for source in (path, tmp_path / "walk"):
        recording = one(source, IMU)
        assert (recording.name, recording.time) == ("walk", pytest.approx(UNIX_START, abs=1e-3))
        assert recording.seconds == (72 if "meta/time.csv" in files else 12)
        expected = np.vstack([G * MOTION[:3], MOTION[3:]])
        np.testing.assert_allclose(samples_of(recording, IMU), expected, atol=1e-3)
    assert summarise(path, "activity")[0]["start"].endswith("+05:30")


def brainvision(folder):
    EEG.astype("<f4").tofile(folder / "a.eeg")
    (folder / "a.vmrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
    )
    (folder / "a.vhdr").write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=a.eeg\n"
        "MarkerFile=a.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=1\n"
        "SamplingInterval=10000\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n"
        "Ch1=C4,,1,uV\n"
    )
    return "a.eeg"


def eeglab(folder):
    places = np.array([("C4",)], [("labels", object)])
    fields = {"data": EEG, "nbchan": 1, "pnts": 3000, "trials": 1, "srate": 100.0, "xmin": 0}
    savemat(folder / "a.set", fields | {"chanlocs": places, "event": np.zeros(0)})
    return "a.set"


def fif(folder):
    raw = mne.io.RawArray(EEG * 1e-6, mne.create_info(["C4"], 100, "eeg"), verbose="error")
    raw.save(folder / "a_raw.fif")
    return "a_raw.fif"


def nihon_kohden(folder):
    head, version = bytearray(0x17FE + 0x27 + 10), b"EEG-1100A V01.00"
    head[:16] = head[0x81:0x91] = version
    head[0x91:0x96], head[0x400 + 17 : 0x400 + 22] = (
        struct.pack("<BI", 1, 0x400),
        struct.pack("<BI", 1, 0x17FE),
    )
    head[0x17FE] = head[0x17FE + 0x26] = 1
    head[0x17FE + 0x1A : 0x17FE + 0x20], head[0x17FE + 0x27] = struct.pack("<HI", 100, 300), 5
    words = np.vstack([EEG * 10.24 + 0x8000, 0 * EEG]).round().astype("<u2")
    (folder / "a.EEG").write_bytes(head + words.tobytes("F"))
    return "a.EEG"


def persyst(folder):
    (10 * EEG).round().astype("<i2").tofile(folder / "a.dat")
    (folder / "a.lay").write_text(
        "[FileInfo]\nFile=a.dat\nFileType=Interleaved\nSamplingRate=100\nHeaderLength=0\n"
        "Calibration=0.1\nWaveformCount=1\nDataType=0\n[Patient]\nFirst=X\nLast=X\nSex=m\nHand=r\n"
        "BirthDate=01/02/70\nTestDate=03/21/2024\nTestTime=23:59:00\n[ChannelMap]\nC4=1\n"
    )
    return "a.lay"


@pytest.mark.parametrize("write", [brainvision, eeglab, fif, nihon_kohden, persyst])
def test_mnes_formats_are_read_alone_in_a_folder_and_in_a_zip(tmp_path, write):
    (folder := tmp_path / "files").mkdir()
    name = write(folder)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, path.name)
    for source in (folder / name, folder, tmp_path / "a.zip"):
        recording = one(source, SLEEP)
        assert (recording.rate, recording.signal.channels) == (100, ("C4",))
        np.testing.assert_allclose(1e6 * samples_of(recording, SLEEP), EEG, atol=0.1)


def axivity(path):
    header = bytearray(b"MD" + struct.pack("<H", 1020)).ljust(1024, b"\0")
    header[35:37], blocks = b"\xff\x49", []
    for number, at in enumerate(range(0, 560, 80)):
        t = MOMENTS[at - at % 50]
        stamp = (
            (t.year - 2000) << 26
            | t.month << 22
            | t.day << 17
            | t.hour << 12
            | t.minute << 6
            | t.second
        )
        fields = 508, 0, 0, number, stamp, 0, 0, 0, 0, 0x49, 0x32, -(at % 50), 80
        block = b"AX" + struct.pack("<HHIIIHHBBBBhH", *fields)
        block += (256 * MOTION[:3, at : at + 80]).round().astype("<i2").tobytes("F")
        blocks.append(block + struct.pack("<H", -int(np.frombuffer(block, "<u2").sum()) % 65_536))
    path.write_bytes(header + b"".join(blocks))


def geneactiv(path):
    head = ["Device Identity", *["Unused:0"] * 58]
    head[19], head[57] = "Measurement Frequency:50 Hz", "Number of Pages:2"
    head[46] = "Calibration Data"
    head[47:55] = [
        *(f"{a} {k}" for a in "xyz" for k in ("gain:25600", "offset:0")),
        "Volts:300",
        "Lux:800",
    ]
    for page in range(2):
        counts = (256 * MOTION[:3, 300 * page :][:, :300]).round().astype(int) % 4096
        head += ["Recorded Data", "Device Unique Serial Code:1", f"Sequence Number:{page}"]
        head += [f"Page Time:{MOMENTS[300 * page]:%Y-%m-%d %H:%M:%S}:000", "Unassigned:"]
        head += ["Temperature:21.0", "Battery voltage:4.1", "Device Status:Recording"]
        head += [
            "Measurement Frequency:50.0",
            "".join("{:03X}{:03X}{:03X}000".format(*r) for r in counts.T),
        ]
    path.write_text("\n".join(head) + "\n", newline="\r\n")


def actigraph(path):
    records = b""
    for second in range(12):
        payload = (256 * MOTION[:3, 50 * second :][:, :50]).round().astype("<i2").tobytes("F")
        record = struct.pack("<BBIH", 0x1E, 0x1A, int(UNIX_START) + second, len(payload)) + payload
        records += record + bytes([0xFF ^ np.bitwise_xor.reduce(list(record))])
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("log.bin", records)
        archive.writestr(
            "info.txt", "Serial Number: MOS1\nSample Rate: 50\nAcceleration Scale: 256.0\n"
        )


@pytest.mark.parametrize(
    ("write", "name"), [(axivity, "A.CWA"), (geneactiv, "a.bin"), (actigraph, "a.gt3x")]
)
def test_a_loggers_own_file_is_read(tmp_path, write, name):
    write(tmp_path / name)
    recording = one(tmp_path, ACTIVITY)
    assert (recording.rate, recording.time) == (50, pytest.approx(UNIX_START, abs=1e-3))
    np.testing.assert_allclose(
        samples_of(recording, ACTIVITY)[:, :550], MOTION[:3, :550], atol=3e-3
    )


@pytest.mark.parametrize(
    "name", ["a.vhdr", "a.set", "a.fif", "a.lay", "a.eeg", "a.cwa", "a.bin", "a.gt3x"]
)
def test_a_damaged_file_or_a_missing_extra_names_the_format(tmp_path, name, monkeypatch):
    (tmp_path / name).write_bytes(b"Device Identity\n" + b"1,2,3\n" * 500)
    with pytest.raises(UserError, match="cannot be read as"):
        classify(tmp_path / name, "activity")
    for module in ("mne", "skdh.io", "pygt3x.reader"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=r"this is \w.* data.*physiostream\[(mne|wearables)\]"):
        classify(tmp_path / name, "activity")


def test_channels_of_different_rates_are_read_together_and_make_a_lead(tmp_path):
    slow = 50 * np.sin(np.arange(3000) / 20)
    path = write_edf(tmp_path / "a.edf", {"C4": (200, 3 * np.repeat(slow, 2)), "A1": (100, slow)})
    lead = one(path, SLEEP, channel="C4-A1")
    assert lead.rate == 200 and one(path, SCALP).signal.channels == ("C4", "A1")
    np.testing.assert_allclose(samples_of(lead, SLEEP)[0, ::2], 2 * slow, atol=0.1)


@pytest.mark.parametrize(("duration", "fault"), [(b"inf     ", "'inf'"), (b"-1      ", "'-1'")])
def test_a_damaged_field_of_an_edf_header_is_named(tmp_path, duration, fault):
    path = write_night(tmp_path / "a.edf", 60)
    head = path.read_bytes()[236:256]
    edit(path, head, head[:8] + duration + head[16:])
    with pytest.raises(UserError, match=f"record duration is {fault}"):
        classify(path, "sleep")


def test_each_row_of_an_array_has_its_own_unit_and_a_wrong_one_is_explained(caplog):
    both = classify(
        np.vstack([EEG, EEG]), "sleep", rate=100, channels=["ECG", "C4"], unit=["mV", "uV"]
    )
    assert both.labels == classify(EEG, "sleep", rate=100, unit="uV").labels != [None]
    assert classify(EEG, "sleep", rate=100, unit="V").labels == [None]
    assert "V, where 3 to 300 uV is usual: give --unit uV" in caplog.text
