import numpy as np
import pytest

from skda._cli.limits import LIMITS


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(site_table):
    frame, y = site_table
    table = frame.assign(y=np.array(["=no", "yes"])[y])
    table.to_csv("train.csv", index=False)
    return table


@pytest.fixture
def set_limits(monkeypatch):
    """Return a function that overrides fields of the frozen `LIMITS` for one test."""

    def override(**values):
        for name, value in values.items():
            monkeypatch.setitem(vars(LIMITS), name, value)

    return override
