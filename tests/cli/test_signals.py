import signal
from pathlib import Path

import pytest

from skda._cli import main, writing
from tests.cli.helpers import COLUMNS, write_file

PREDICT = ["predict", "train.csv", "train.csv", *COLUMNS, "--method", "PoolSVM", "-o", "out.csv"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_signal_during_write_keeps_old_output_and_no_temporary_file(
    table, monkeypatch, number, status
):
    write_file("old", "out.csv")
    monkeypatch.setattr(writing, "_format_lines", lambda *_: signal.raise_signal(number))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(SystemExit) as exit_info:
            raise SystemExit(main(PREDICT))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert exit_info.value.code == status
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "train.csv"]
    assert Path("out.csv").read_text() == "old"
