"""The manual's code runs, and the docstrings describe the signatures."""

import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.base import BaseEstimator

import skda.base

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = ["skda", "skda.baselines", "skda.datasets", "skda.model_selection", "skda.plotting"]
PUBLIC = {
    name: getattr(module, name)
    for module in map(importlib.import_module, MODULES)
    for name in module.__all__
}
# A block under docs/ is only compiled if it downloads, trains networks or runs a whole comparison.
SLOW = re.compile(r'fetch_\w+\(|"cgan"|\.sample\(|\bcompare\(')


def read_python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def prepare_page_inputs(page, frame, y):
    """Return the variables, and write the files, that a page assumes."""
    X, site = frame.drop(columns="site"), frame["site"]
    if page.stem == "getting_started":
        for name, rows in zip(
            ["bern", "basel", "chur"], np.arange(120).reshape(3, 40), strict=True
        ):
            X.assign(outcome=y).iloc[rows].to_csv(f"{name}.csv", index=False)
        X.to_csv("new.csv", index=False)
    return {
        "skada": {"X": X.to_numpy(), "y": y, "sample_domain": pd.factorize(site)[0] - 1},
    }.get(page.stem, {})


@pytest.mark.parametrize(
    "page", list(filter(read_python_blocks, PAGES)), ids=lambda page: page.name
)
def test_page_code_runs(page, site_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__", **prepare_page_inputs(page, *site_table)}
    for number, block in enumerate(read_python_blocks(page), 1):
        code = compile(block, f"{page.name}, block {number}", "exec")
        if page.name == "README.md" or not SLOW.search(block):
            exec(code, namespace)
    pyplot.close("all")


def test_api_page_lists_public_names():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.M)
    base = set(skda.base.__all__) - {"Interval", "StrOptions"}
    assert sorted(listed) == sorted([*PUBLIC, *base])


def get_docstring_section(member_object, title):
    match = re.search(
        rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", inspect.getdoc(member_object), re.M | re.S
    )
    return match[1] if match else ""


def get_documented_parameters(member_object):
    entries = re.findall(
        r"^\**(\w[\w, ]*)(?: :|$)", get_docstring_section(member_object, "Parameters"), re.M
    )
    return [name for entry in entries for name in entry.split(", ")]


def get_parameters(member_object):
    return [name for name in inspect.signature(member_object).parameters if name != "self"]


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_matches_signature(name):
    member_object = PUBLIC[name]
    assert member_object.__doc__
    if inspect.isclass(member_object) and issubclass(member_object, Warning):
        return
    assert get_documented_parameters(member_object) == get_parameters(member_object)
    if inspect.isfunction(member_object):
        is_procedure = inspect.signature(member_object).return_annotation is None
        assert is_procedure or get_docstring_section(member_object, "Returns")
    elif issubclass(member_object, BaseEstimator):
        assert get_docstring_section(member_object, "Attributes")
        assert ">>>" in get_docstring_section(member_object, "Examples")


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_public_methods_have_docstrings(name):
    for member, method in inspect.getmembers(PUBLIC[name], inspect.isroutine):
        if not member.startswith("_") and str(getattr(method, "__module__", "")).startswith("skda"):
            assert inspect.getdoc(method), member
            assert get_documented_parameters(method) in ([], get_parameters(method)), member
