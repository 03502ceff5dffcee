"""Reports as HTML, rendered from Jinja2 templates that escape every value."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Literal

import skda
from skda._display.markup import Section

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Paragraph:
    """Text. With a `css_class` it is highlighted: "fine" in blue, "warning" in orange."""

    text: str
    css_class: Literal["", "fine", "warning"] = ""


@dataclass(frozen=True)
class Plot:
    """A figure to embed as SVG. `description` is its alternative text."""

    figure: Figure
    description: str

    def to_data_uri(self) -> str:
        from matplotlib import rc_context

        stream = io.BytesIO()
        # The browser renders the text, and has the glyphs that matplotlib's font lacks.
        with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(stream, format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


type Block = Section | Paragraph | Plot


def render_page(title: str, blocks: Iterable[Block], footer: str = "") -> str:
    """Return a self-contained HTML page."""
    template = _get_environment().get_template("page.html")
    return template.render(title=title, blocks=blocks, footer=footer)


def render_fragment(blocks: Iterable[Block]) -> str:
    """Return HTML without a page around it, for `_repr_html_`."""
    return _get_environment().get_template("blocks.html").render(blocks=blocks)


def format_library_versions() -> str:
    """Return the versions of skda and of the libraries that its results depend on."""
    libraries = ("scikit-learn", "numpy", "scipy", "pandas", "lightgbm")
    return ", ".join([f"skda {skda.__version__}", *(f"{n} {version(n)}" for n in libraries)])


@cache
def _get_environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("skda._display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.tests["paragraph"] = lambda block: isinstance(block, Paragraph)
    environment.tests["plot"] = lambda block: isinstance(block, Plot)
    return environment
