import pandas as pd
import pytest

from skda._display.files import escape_formulas, write_atomically


@pytest.mark.parametrize("text", ["=1+1", " @id", "-1+2", "+A1", "-2*cmd|x", "-1\n=2"])
def test_escape_formulas_prefixes_cells_and_names(text):
    assert escape_formulas(pd.DataFrame({text: [text]})).to_dict("list") == {
        f"'{text}": [f"'{text}"]
    }


@pytest.mark.parametrize(
    "value", ["-", "--", "-3", "+1.5", "-1E-05", "-2,5 kg", "-$950", "a=b", -1]
)
def test_escape_formulas_keeps_other_values(value):
    table = pd.DataFrame({"a": [value, None]}, dtype=object)
    assert escape_formulas(table)["a"][0] == value


def test_write_atomically_keeps_permissions(tmp_path):
    path = tmp_path / "patients.csv"
    path.touch(0o600)
    mode = path.stat().st_mode
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode) == ("new", mode)
