"""Which column of a score or key file holds what, told from its first lines."""

import csv
import itertools
import re
from dataclasses import dataclass, replace
from pathlib import Path

from spkrec.errors import InputError

SAMPLE_LINES = 2000
TITLE_LINES = 30  # a header may follow this many lines of anything
BLANKS = " "  # as a separator: any run of white space

TRUE_WORDS = ("1", "1.0", "1,0", "true", "yes", "target", "tgt", "genuine", "same")
FALSE_WORDS = (
    "0",
    "0.0",
    "0,0",
    "-1",
    "false",
    "no",
    "nontarget",
    "non-target",
    "imp",
    "impostor",
    "different",
)
NO_SCORE_WORDS = ("", "na", "n/a", "#n/a", "null", "none")

# Of the headings that a file has, the first listed takes the role.
HEADINGS = {
    "score": ("score", "scores", "llr"),
    "target": ("target", "is_target", "targettype", "label", "labels", "key"),
    "speaker": ("speaker", "enrol", "enroll", "enrolment", "enrollment", "model", "modelid", "model_id"),
    "path": ("path", "test", "segmentid", "segment_id", "test_id"),
}
# Column orders of files without a header, the more common first.
ORDERS = (
    ("score", "target"),
    ("target", "score"),
    ("speaker", "path", "target"),
    ("target", "speaker", "path"),
    ("speaker", "path", "score"),
    ("score", "speaker", "path"),
    ("speaker", "path", "score", "target"),
    ("speaker", "path", "target", "score"),
    ("target", "speaker", "path", "score"),
    ("score", "speaker", "path", "target"),
    ("score", "target", "speaker", "path"),
    ("target", "score", "speaker", "path"),
)


@dataclass(frozen=True)
class Layout:
    separator: str
    columns: tuple[str, ...]  # an empty name marks a column to ignore
    skipped: int  # lines before the table
    header: bool
    decimal_comma: bool
    line_end: str = "\n"


def find_layout(path: Path, needed: str) -> Layout:
    """The layout of a file that must have the column `needed`: "score", or "target" for a key."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line.rstrip("\n") for line in itertools.islice(file, SAMPLE_LINES)]
            line_end = "\r" if file.newlines == "\r" else "\n"
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as CSV UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not any(line.strip() for line in lines):
        raise InputError(f"{path}: is empty")
    try:
        layout = _with_header(lines, needed) or _without_header(lines, needed)
    except csv.Error as error:
        raise InputError(f"{path}: is not a table ({error})") from None
    if layout is None:
        forms = (
            "`enrol test score`" if needed == "score" else "`enrol test target|nontarget` or `1|0 enrol test`"
        )
        raise InputError(f"{path}: expected a header with a `{needed}` column, or lines like {forms}")
    return replace(layout, line_end=line_end)


def _with_header(lines: list[str], needed: str) -> Layout | None:
    # The widest reading wins, so that a title such as "Score list" is not taken for the header.
    found = []
    for (number, line), separator in itertools.product(enumerate(lines[:TITLE_LINES]), ",;\t|" + BLANKS):
        names = [re.sub(r"\s+", "_", cell.lower()) for cell in _cells(line, separator)]
        if any(
            (name in (*TRUE_WORDS, *FALSE_WORDS) and name != "target") or _is_number(name) for name in names
        ):
            continue
        for role, headings in HEADINGS.items():
            if heading := next((heading for heading in headings if heading in names), None):
                names[names.index(heading)] = role
        roles = len(HEADINGS.keys() & names)
        if needed in names and roles > 1:
            found.append(((separator != BLANKS, roles, -number), separator, names, number))
    if not found:
        return None
    _, separator, names, skipped = max(found)
    columns = tuple("" if name in names[:index] else name for index, name in enumerate(names))
    return _layout(lines, separator, columns, skipped, header=True)


def _without_header(lines: list[str], needed: str) -> Layout | None:
    for separator in "\t;" + BLANKS + ",":
        cells = {number: _cells(line, separator) for number, line in enumerate(lines) if line[:1] != "#"}
        numbers = [number for number in cells if any(cells[number])]
        rows = [cells[number] for number in numbers]
        fitting = [order for order in ORDERS if needed in order and rows and _fits(order, rows[:1])]
        if fitting:
            # A bad line further down must not hide the layout: it is reported by number on reading.
            order = max(fitting, key=lambda order: (_fits(order, rows), _has_fractions(order, rows)))
            return _layout(lines, separator, order, numbers[0], header=False)
    return None


def _layout(lines: list[str], separator: str, columns: tuple[str, ...], skipped: int, header: bool) -> Layout:
    scores = _score_cells(columns, [_cells(line, separator) for line in lines[skipped + header :]])
    return Layout(separator, columns, skipped, header, "," in scores and "." not in scores)


def _fits(order: tuple[str, ...], rows: list[list[str]]) -> bool:
    def suits(role: str, cell: str) -> bool:
        if role == "target":
            return cell.lower() in TRUE_WORDS + FALSE_WORDS
        return role != "score" or _is_number(cell) or cell.lower() in NO_SCORE_WORDS

    return all(len(row) == len(order) and all(map(suits, order, row)) for row in rows)


def _has_fractions(order: tuple[str, ...], rows: list[list[str]]) -> bool:
    """Tells scores from names or labels that are whole numbers."""
    return not {".", ","}.isdisjoint(_score_cells(order, rows))


def _score_cells(columns: tuple[str, ...], rows: list[list[str]]) -> str:
    return "".join(dict(zip(columns, row, strict=False)).get("score", "") for row in rows)


def _cells(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return False
    return True
