from physiostream.cli.main import main


def test_a_file_name_in_an_error_stays_text(tmp_path, capsys):
    assert main(["classify", str(tmp_path / "night\x1b[2J.edf"), "--task", "sleep"]) == 1
    assert "\x1b" not in (said := capsys.readouterr().err)
    assert said.startswith("physiostream: ") and "night" in said
