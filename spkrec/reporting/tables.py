"""Tables of text, and the formats that they are saved in. Users' text stays text in each."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from spkrec.reporting.formats import SYNTHETIC_NOTE

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # after \\ these would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
}


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    labels: int = 1  # how many leading columns hold names, and are aligned left; the rest hold numbers

    def print(self) -> None:
        console = Console(markup=False, emoji=False, highlight=False)
        if not console.is_terminal:
            console.width = 10_000  # keep each row of a log file on one line
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
        crowded = sum(len(name) + 3 for name in self.header) > console.width
        for index, name in enumerate(self.header):
            # In a narrow terminal, a heading should break between its words before any number breaks.
            text = name.replace("_", " ") if crowded else name
            table.add_column(text, justify="left" if index < self.labels else "right", overflow="fold")
        for row in self.rows:
            table.add_row(*row)
        console.print(table)
        for note in self.notes:
            console.print(note, soft_wrap=True)

    def html(self) -> str:
        """For TensorBoard, whose Markdown leaves the inside of an HTML block alone."""

        def tagged(tag: str, texts: Iterable[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in self.rows)
        head = f"<thead><tr>{tagged('th', self.header)}</tr></thead>"
        return f"<table>{head}<tbody>{body}</tbody></table>{tagged('p', self.notes)}"

    def markdown(self) -> str:
        def line(cells: Iterable[str]) -> str:
            return f"| {' | '.join(cells)} |\n"

        rule = line("---" if index < self.labels else "--:" for index in range(len(self.header)))
        head, *body = (line(map(_markdown, row)) for row in (self.header, *self.rows))
        return "".join([head, rule, *body, *(f"\n{_markdown(note)}\n" for note in self.notes)])

    def latex(self) -> str:
        """A tabular for booktabs. Notes become comments, but synthetic data also get a visible last row."""
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = ("l" * self.labels).ljust(len(self.header), "r")
        lines = [f"% {_one_line(note)}" for note in (r"Needs \usepackage{booktabs}.", *self.notes)]
        lines += [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", head, r"\midrule"]
        lines += [*body, r"\bottomrule"]
        if SYNTHETIC_NOTE in self.notes:
            lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\footnotesize Synthetic data.}} \\")
        return "\n".join([*lines, r"\end{tabular}", ""])


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown(text: str) -> str:
    """Brackets make a link only before a parenthesis, so those of an interval stay as they are."""
    return re.sub(r"[\\`*_<>|&$~]|(?<=\])\(", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in _one_line(text))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash
