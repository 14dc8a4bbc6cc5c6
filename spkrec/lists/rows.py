"""The rows of a list, one by one."""

import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from spkrec.lists.columns import heading
from spkrec.lists.layouts import JSON_LINES, Layout
from spkrec.lists.text import BLANKS, Cells, is_comment, json_cells, read_lines, split_cells

MAX_CELL_LINES = 50  # a quoted cell may run over this many more lines


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # by column; a row that stops short lacks the last ones
    problem: str = ""  # why it cannot be used


def read_rows(layout: Layout) -> Iterator[Row]:
    """The list's rows. Blank rows, comments and repeats of the header, as in joined lists, are skipped."""
    if layout.separator == JSON_LINES:
        yield from _json_rows(layout)
        return
    width = len(layout.columns)
    for number, (values, unclosed) in _split_lines(layout):
        if not any(values) or _is_header(values, layout.header):
            continue
        problem = ""
        broken = [layout.columns[i] for i in unclosed if i < width and layout.columns[i] in layout.kind.roles]
        if broken:
            problem = f"a quote may be unclosed in {broken[0]}"
        elif any(values[width:]):
            mark = "spaces" if layout.separator == BLANKS else repr(layout.separator)
            problem = f"it has more cells than the {width} columns; put quotes around a value with {mark}"
        yield Row(number, dict(zip(layout.columns, values, strict=False)), problem)


def _is_header(values: list[str], header: tuple[str, ...]) -> bool:
    return bool(header) and heading(values[0]) == header[0] and tuple(map(heading, values)) == header


def _json_rows(layout: Layout) -> Iterator[Row]:
    columns = dict(zip(layout.header, layout.columns, strict=True))
    for number, line in enumerate(read_lines(layout.path), 1):
        if line.strip():
            yield Row(number, {columns[heading(key)]: value for key, value in json_cells(line).items()})


def _split_lines(layout: Layout) -> Iterator[tuple[int, Cells]]:
    """The number and cells of each row after the header. A row with a cell of several lines counts once."""
    lines = itertools.islice(read_lines(layout.path), layout.skipped, None)
    ahead: deque[str] = deque()  # lines that were read in search of a closing quote
    for number in itertools.count(layout.skipped + 1):
        line = ahead.popleft() if ahead else next(lines, None)
        if line is None:
            return
        if not layout.header and is_comment(line):
            continue
        cells = split_cells(line, layout.separator)
        if cells.unclosed and layout.separator != BLANKS:
            ahead.extend(itertools.islice(lines, MAX_CELL_LINES - len(ahead)))
            cells = _continued(line, ahead, layout) or cells
        yield number, cells


def _continued(line: str, ahead: deque[str], layout: Layout) -> Cells | None:
    """Complete a `line` that has an open quote with lines from `ahead`, and remove those from `ahead`.

    Two stray quotes on different rows look just like one cell of several lines. So the cell must read as
    prose, with fewer separators than a row has and a space after each. Otherwise the result is None.
    """
    separator, width = layout.separator, len(layout.columns)
    unspaced = re.compile(re.escape(separator) + r"\S")
    for count, following in enumerate(ahead, 1):
        line += "\n" + following
        if '"' not in following or (cells := split_cells(line, separator)).unclosed:
            continue
        joined = [value for value in cells.values if "\n" in value]
        if any(value.count(separator) >= width - 1 or unspaced.search(value) for value in joined):
            return None
        if any(cells.values[width:]):
            return None
        for _ in range(count):
            ahead.popleft()
        return cells
    return None
