from support.recordings import command


def test_each_set_is_listed_with_its_terms_and_its_place(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PHYSIOSTREAM_DATA", str(tmp_path))
    monkeypatch.setenv("PHYSIOSTREAM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "hapt.zip").touch()
    entries = command(capsys, "datasets")[1].strip().split("\n\n")
    names = [entry.partition(":")[0] for entry in entries]
    assert names == ["sleep-edf", "hapt", "uci-har", "motionsense", "bonn"]
    assert all("licence" in entry and "cite" in entry for entry in entries)
    assert str(tmp_path / "hapt.zip") in entries[1]
    assert "not yet" in entries[2]


def test_an_unknown_set_or_night_is_named(capsys):
    assert "no data set 'sleep'" in command(capsys, "datasets", "--download", "sleep")[2]
    assert "nothing matches 'XY1'" in command(capsys, "datasets", "--download", "sleep-edf:XY1")[2]
