"""Imports point one way, down the table in docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TABLE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("\n## ")[0]
DEPTH = {
    name: depth
    for depth, row in enumerate(TABLE.splitlines())
    if row.startswith("| `")
    for name in re.findall(r"`(\w+)(?:/|\.py)`", row.split("|")[1])
}
PACKAGES = sorted(
    {path.stem for path in ROOT.glob("skda/*") if not path.name.startswith(("__", "py."))}
)


def find_imported_packages(package):
    files = [*ROOT.glob(f"skda/{package}.py"), *ROOT.glob(f"skda/{package}/**/*.py")]
    return {
        node.module.split(".")[1]
        for file in files
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skda.")
    } - {package}


@pytest.mark.parametrize("package", PACKAGES)
def test_no_import_from_higher_layer(package):
    assert package in DEPTH
    assert {
        name for name in find_imported_packages(package) if DEPTH[name] < DEPTH[package]
    } == set()


def test_no_import_cycle_within_layer():
    order = TopologicalSorter(
        {package: find_imported_packages(package) for package in PACKAGES}
    ).static_order()
    assert sorted(order) == PACKAGES
