"""Tables and notes as plain text, Markdown and LaTeX. Every format escapes its input."""

import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

LATEX_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: "{" + char + "}" for char in "[]*"}  # a row's closing \\ would read them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class Section:
    """A titled table, whose first row is its header, and the notes below it.

    In text and HTML it may have notes only.
    """

    title: str
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    best: set[tuple[int, int]] = field(default_factory=set)
    """The (row, column) of each cell to set in bold."""

    def format_cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """Return the rows, with each cell escaped, and the `best` cells in the `bold` template."""
        return [
            [(bold if (i, j) in self.best else "%s") % escape(cell) for j, cell in enumerate(row)]
            for i, row in enumerate(self.rows)
        ]


def collapse_whitespace(text: str) -> str:
    """Return text without line breaks or control characters."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def format_text(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        lines = [
            "  ".join(row).rstrip()
            for row in _align_columns(section.format_cells(collapse_whitespace, "%s"))
        ]
        notes = [textwrap.fill(collapse_whitespace(note), 100) for note in section.notes]
        blocks += ["\n".join([collapse_whitespace(section.title), *lines]), "\n".join(notes)]
    return "\n\n".join(filter(None, blocks))


def format_markdown(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        header, *body = _align_columns(section.format_cells(_escape_markdown, "**%s**"))
        rule = ["-" * len(header[0]), *("-" * max(1, len(cell) - 1) + ":" for cell in header[1:])]
        table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
        blocks += [
            f"**{_escape_markdown(section.title)}**",
            table,
            *map(_escape_markdown, section.notes),
        ]
    return "\n\n".join(blocks) + "\n"


def format_latex(sections: Iterable[Section]) -> str:
    lines = []
    for section in sections:
        header, *body = (
            " & ".join(row) + r" \\" for row in section.format_cells(_escape_latex, r"\textbf{%s}")
        )
        caption = _escape_latex(" ".join([f"{section.title}.", *section.notes]))
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(section.rows[0]) - 1)}}}", r"\toprule", header]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _align_columns(rows: list[list[str]]) -> list[list[str]]:
    """Align the first column to the left, and the others to the right."""
    if not rows:
        return []
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        [head.ljust(first), *map(str.rjust, cells, widths, strict=True)] for head, *cells in rows
    ]


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", collapse_whitespace(text))


def _escape_latex(text: str) -> str:
    return collapse_whitespace(text).translate(LATEX_ESCAPES)
