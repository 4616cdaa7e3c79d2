import hashlib
import io
import threading
import zipfile
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.replay.datasets.catalogue import DATASETS, cache_folder, matcher
from physiostream.replay.sources import open_recordings
from support.recordings import (
    ACTIVITY,
    IMU,
    SEIZURE,
    SLEEP,
    one,
    samples_of,
    simulated,
    write_hypnogram,
    write_night,
)


def classes(recordings, task):
    return Counter(c for r in recordings for c in r.window_truth(task, range(r.windows(task))))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that is served on loopback in place of the data sets' own addresses."""
    folder, asked = tmp_path / "site", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path[1:])

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("PHYSIOSTREAM_DATA", raising=False)
    monkeypatch.setenv("PHYSIOSTREAM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name):
        def local(each):
            path = folder / each.name
            digest = hashlib.sha256(path.read_bytes() if path.exists() else b"").hexdigest()
            url = f"http://127.0.0.1:{server.server_port}/{each.name}"
            return replace(each, url=url, checksum=each.checksum and f"sha256:{digest}")

        downloads = tuple(map(local, DATASETS[name].downloads))
        monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], downloads=downloads))

    server.folder, server.asked, server.publish = folder, asked, publish
    write_night(folder / "SC4001E0-PSG.edf")
    write_hypnogram(folder / "SC4001EC-Hypnogram.edf", "W123")
    yield server
    server.shutdown()
    server.server_close()


def test_one_night_is_downloaded_once(site):
    site.publish("sleep-edf")
    for _ in range(2):
        assert classes([one("sleep-edf:SC4001")], SLEEP) == {"W": 1, "N1": 1, "N2": 1, "N3": 1}
    assert site.asked == ["SC4001E0-PSG.edf", "SC4001EC-Hypnogram.edf"]


def test_a_download_that_fails_its_checksum_is_not_kept(site, tmp_path):
    site.publish("sleep-edf")
    (site.folder / "SC4001E0-PSG.edf").write_text("<html>Please log in</html>")
    with pytest.raises(UserError, match="fails its checksum"):
        one("sleep-edf:SC4001")
    assert not list((tmp_path / "cache" / "sleep-edf").iterdir())


def test_a_page_in_place_of_a_zip_is_refused(site):
    (site.folder / "motionsense.zip").write_text("<html>Not here</html>")
    site.publish("motionsense")
    with pytest.raises(UserError, match="fails its checksum"):
        open_recordings("motionsense", ACTIVITY)


def test_with_no_connection_the_message_says_where_to_put_the_file(site, tmp_path):
    site.publish("sleep-edf")
    site.shutdown()
    site.server_close()
    with pytest.raises(UserError, match="no connection") as caught:
        one("sleep-edf:SC4001")
    place = tmp_path / "cache" / "sleep-edf"
    assert f"{site.server_port}/SC4001E0-PSG.edf and save it as {place}" in str(caught.value)
    for file in site.folder.iterdir():
        file.rename(place / file.name)
    assert one("sleep-edf:SC4001").seconds == 120


def test_a_users_own_copy_comes_before_a_download(site, tmp_path, monkeypatch):
    site.publish("sleep-edf")
    (tmp_path / "sleep-edf").mkdir()
    write_night(tmp_path / "sleep-edf" / "SC4001E0-PSG.edf", 60)
    monkeypatch.setenv("PHYSIOSTREAM_DATA", str(tmp_path))
    assert (one("sleep-edf:SC4001").seconds, site.asked) == (60, [])


def test_uci_har_gives_back_its_published_windows(site):
    motion = simulated(IMU, 20).round(5)
    starts, subjects, labels = [0, 64, 128, 400, 464, 528], [2] * 5 + [4], [1, 1, 1, 1, 1, 6]
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        for name, values in (("subject", subjects), ("y", labels)):
            archive.writestr(f"UCI HAR Dataset/test/{name}_test.txt", "\n".join(map(str, values)))
        names = [f"{sensor}_{axis}" for sensor in ("total_acc", "body_gyro") for axis in "xyz"]
        for name, row in zip(names, motion, strict=True):
            text = "\n".join("".join(f"  {v:.7e}" for v in row[at : at + 128]) for at in starts)
            archive.writestr(f"UCI HAR Dataset/test/Inertial Signals/{name}_test.txt", text)
    with zipfile.ZipFile(site.folder / "uci-har.zip", "w") as archive:
        archive.writestr("UCI HAR Dataset.zip", inner.getvalue())
    site.publish("uci-har")
    recordings = open_recordings("uci-har", IMU)
    assert [(r.subject, r.windows(IMU)) for r in recordings] == [
        ("hapt:02", 3),
        ("hapt:02", 2),
        ("hapt:04", 1),
    ]
    assert classes(recordings, IMU) == {"walking": 5, "lying": 1}
    np.testing.assert_allclose(samples_of(recordings[1], IMU), motion[:, 400:592], atol=1e-6)


def test_the_catalogue_has_every_sleep_edf_night_with_its_hypnogram():
    nights = Counter(each.selector for each in DATASETS["sleep-edf"].downloads)
    assert (len(nights), set(nights.values())) == (197, {2})


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ("sub_1", ["wlk_7_sub_1"]),
        ("wlk", ["wlk_7_sub_1", "wlk_7_sub_10"]),
        ("sc40*,exp01", ["SC4011E0", "exp01_user01"]),
    ],
)
def test_a_selector_matches_whole_numbers(selector, chosen):
    names = ["wlk_7_sub_1", "wlk_7_sub_10", "SC4011E0", "exp01_user01"]
    assert list(filter(matcher(selector), names)) == chosen


def test_a_name_like_bonns_does_not_make_a_file_bonns(tmp_path):
    write_night(tmp_path / "S001.edf", 60)
    (tmp_path / "S001.txt").write_text("0\n2\n")
    (tmp_path / "Z001.txt").write_text("12\n" * 4097)
    bonn, night = open_recordings(tmp_path, SLEEP)
    assert (bonn.subject, night.subject, classes([night], SLEEP)) == (
        "bonn:Z001",
        None,
        {"W": 1, "N2": 1},
    )


@pytest.mark.data
def test_bonns_sets_are_checked_by_their_numbers(data, site):
    with zipfile.ZipFile(data / "bonn.zip") as whole:
        for letter in "ZONFS":
            with zipfile.ZipFile(site.folder / f"{letter}.zip", "w") as part:
                for name in (name for name in whole.namelist() if name[:2] == f"{letter}/"):
                    part.writestr(name[2:], whole.read(name))
    site.publish("bonn")
    assert len(open_recordings("bonn", SEIZURE)) == 500
    (cache_folder("bonn") / "Z.zip").unlink()
    (site.folder / "O.zip").replace(site.folder / "Z.zip")
    with pytest.raises(UserError, match="fails its checksum"):
        open_recordings("bonn", SEIZURE)


def test_files_of_one_name_in_several_folders_stay_apart(tmp_path):
    for bed in ("a", "b"):
        (tmp_path / bed).mkdir()
        write_night(tmp_path / bed / "night.edf", 30)
        (tmp_path / bed / "._night.edf").write_text("a Mac's leftovers")
    (tmp_path / "README.txt").write_text("Two nights")
    assert [r.name for r in open_recordings(tmp_path, SLEEP)] == ["a_night.edf", "b_night.edf"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("nowhere.edf", "no file, folder or data set"),
        (".", "holds no recordings"),
        ("bad.zip", "damaged"),
    ],
)
def test_a_source_with_nothing_in_it_is_named(tmp_path, monkeypatch, source, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.zip").write_text("no zip")
    with pytest.raises(UserError, match=reason):
        open_recordings(source, SLEEP)


@pytest.mark.data
@pytest.mark.parametrize(
    ("source", "task", "subject", "expected"),
    [
        ("sleep-edf-excerpt", SLEEP, "sleep-edf:00", {"W": 161, "N1": 5, "N2": 28, "N3": 38}),
        ("bonn:S,Z001", SEIZURE, "bonn:S001", {"seizure": 2300, "background": 23}),
        (
            "scalp-seizures:PN00",
            load_task("seizure"),
            "siena:PN00",
            {"seizure": 67, "background": 57},
        ),
    ],
)
def test_public_sets_have_their_published_labels(data, source, task, subject, expected):
    recordings = open_recordings(source, task)
    assert (recordings[0].subject, classes(recordings, task)) == (subject, expected)


@pytest.mark.data
def test_hapt_rows_count_from_one(data):
    recording = one("hapt:exp01", IMU)
    assert recording.truth[0] == (249 / 50, 1232 / 50, "standing")
    np.testing.assert_allclose(
        samples_of(recording, IMU)[[0, 3], 0], [0.9180556, -0.0549779], atol=1e-6
    )


@pytest.mark.data
def test_motionsense_adds_gravity_back(data):
    recording = one("motionsense:dws_1_sub_1", ACTIVITY)
    assert set(classes([recording], ACTIVITY)) == {"downstairs"}
    assert samples_of(recording, ACTIVITY)[0, 0] == pytest.approx(0.742 + 0.295)


@pytest.mark.data
def test_a_selector_takes_one_folder_or_several(data):
    names = ("siena/", "eegmat/", "siena/,eegmat/")
    one, other, both = (len(open_recordings(f"scalp-eeg:{n}", load_task("seizure"))) for n in names)
    assert 0 < one < both == one + other
