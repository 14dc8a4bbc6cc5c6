"""The rows of a list as a Polars table, for millions of trials."""

import itertools
from collections.abc import Mapping

import numpy as np
import polars as pl

from spkrec.errors import InputError
from spkrec.lists.layouts import JSON_LINES, Layout
from spkrec.lists.rows import read_rows
from spkrec.lists.text import BLANKS, read_lines, split_cells

LARGE_BYTES = 1 << 20
BATCH_ROWS = 100_000
LINE = "line number"  # a column's name that cannot clash with a heading, since those have no spaces


def read_table(layout: Layout, values: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """A table with the column LINE and a column for each of `values`, computed from the cells' text.

    The rows are those of `read_rows`. For speed, Polars splits a large file if that gives the same rows.
    """
    if layout.separator != JSON_LINES and layout.path.stat().st_size > LARGE_BYTES:
        table = _split_by_polars(layout, values)
        if table is not None:
            return table
    schema = dict.fromkeys(filter(None, layout.columns), pl.String)
    rows, parts = read_rows(layout), []
    while batch := list(itertools.islice(rows, BATCH_ROWS)):
        if bad := next((row for row in batch if row.problem), None):
            raise InputError(f"{layout.path}, line {bad.number}: {bad.problem}")
        cells = pl.DataFrame(
            {name: [row.cells.get(name) or None for row in batch] for name in schema}, schema
        )
        numbers = pl.Series(LINE, [row.number for row in batch], pl.UInt32)
        parts.append(cells.with_columns(numbers).select(LINE, **values))
    return pl.concat(parts) if parts else pl.DataFrame()


def _split_by_polars(layout: Layout, values: Mapping[str, pl.Expr]) -> pl.DataFrame | None:
    """The table, or None if some line needs `read_rows`, to read it or to say what is wrong with it."""
    lines, quoted = _survey(layout)
    if quoted and layout.separator == BLANKS:
        return None
    names = [name or f"unnamed {index}" for index, name in enumerate(layout.columns)]
    first, last = pl.col(names[0]).fill_null(""), pl.col(names[-1]).fill_null("")
    # An unused line is blank, a comment or a header. A crowded line has more cells than there are columns.
    if layout.separator == BLANKS:
        unused = first == ""
        crowded = last.str.contains(" ", literal=True)
    else:
        unused = pl.all_horizontal(pl.col(names).str.strip_chars().fill_null("") == "")
        crowded = pl.lit(False)  # Polars raises an error for such a line
    if layout.header:  # joined lists repeat it
        header = zip(names, _header_cells(layout), strict=True)
        unused |= pl.all_horizontal(pl.col(name).eq_missing(cell) for name, cell in header)
    else:
        unused |= first.str.starts_with("#")
    try:
        flags = unused.alias("is unused"), crowded.alias("is crowded")
        table = _scan(layout, names).select(LINE, *flags, **values).collect(engine="streaming")
    except pl.exceptions.PolarsError:
        return None
    if len(table) != lines - layout.skipped:  # a quote has joined some lines
        return None
    if table["is unused"].any():
        table = table.filter(~pl.col("is unused"))
    return None if table["is crowded"].any() else table.drop("is unused", "is crowded")


def _scan(layout: Layout, names: list[str]) -> pl.LazyFrame:
    """Every line as text. With blanks between cells, the last column takes any words left over."""
    whole_lines = layout.separator == BLANKS
    cells = pl.scan_csv(
        layout.path,
        has_header=False,
        skip_lines=layout.skipped,
        separator="\0" if whole_lines else layout.separator,
        quote_char=None if whole_lines else '"',
        schema=dict.fromkeys(["text"] if whole_lines else names, pl.String),
        glob=False,
    ).with_row_index(LINE, layout.skipped + 1)
    if not whole_lines:
        return cells
    words = pl.col("text").str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ").str.splitn(" ", len(names))
    return cells.select(LINE, words.struct.rename_fields(names)).unnest("text")


def _header_cells(layout: Layout) -> list[str]:
    line = next(itertools.islice(read_lines(layout.path), layout.skipped - 1, None))
    return split_cells(line, layout.separator).values


def _survey(layout: Layout) -> tuple[int, bool]:
    """How many lines the file has, and whether any has a quote."""
    lines, quoted, last = 0, False, b"\n"
    with layout.path.open("rb") as file:
        while chunk := file.read(1 << 18):
            lines += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            quoted, last = quoted or b'"' in chunk, chunk[-1:]
    return lines + (last != b"\n"), quoted
