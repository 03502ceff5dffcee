from pathlib import Path

from skda._cli import main
from skda._data import limits
from tests.cli.helpers import COLUMNS, get_error_message, write_file

PREDICT = ["predict", "train.csv", "new.csv", *COLUMNS, "--method", "PoolSVM", "-o", "out.csv"]


def test_row_limit_applies_to_sources_only(table, monkeypatch, set_limits, capsys):
    set_limits(head_rows=50)
    set_limits(chunk_cells=1)
    set_limits(sample_rows=30)
    table.sample(1000, replace=True, random_state=0).to_csv("new.csv", index=False)
    monkeypatch.setattr(limits, "ROWS", limits.ROWS._replace(maximum=60))
    assert "at most 60 rows at a time, and got 100." in get_error_message(capsys, *PREDICT)
    monkeypatch.setattr(limits, "ROWS", limits.ROWS._replace(maximum=200))
    assert main(PREDICT) == 0
    assert len(Path("out.csv").read_text(encoding="utf-8").splitlines()) == 1001


def test_domain_limit_is_checked_before_fit(table, capsys):
    write_file("a,b,c,d,site\n" + "".join(f"1,2,3,4,id{i}\n" for i in range(20_001)), "new.csv")
    assert "at most 20,000 domains" in get_error_message(capsys, *PREDICT)
