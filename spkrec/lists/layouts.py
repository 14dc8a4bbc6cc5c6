"""Which column of a list holds what. Where its lines can be read in two ways, the user must say."""

import gzip
import itertools
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from spkrec.errors import InputError
from spkrec.lists.columns import (
    LABELS,
    MANIFEST,
    NO_SCORE_WORDS,
    SCORES,
    SPOOFING_LABELS,
    Kind,
    candidates,
    heading,
    with_roles,
)
from spkrec.lists.text import BLANKS, is_comment, json_cells, read_lines, split_cells

SAMPLE_LINES = 2000  # the layout is judged by this many lines
TITLE_LINES = 50  # a header may follow this many lines of anything
SEPARATORS = "\t;,|" + BLANKS
JSON_LINES = "{"  # stands for the separator of a file with one JSON object on each line
JSON_START = re.compile(r'\[?\s*\{\s*("|$)|\[$')  # also that of a JSON array, to refuse it with its cause
BOB = ("speaker", "true_speaker", "path", "score")  # the score files of Idiap's toolkit bob
FILE_NAME = re.compile(r".*\.\d?[a-z]\w{0,4}", re.I)
FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.I)
LHOTSE = re.compile(rb'\s*\{"id": ?".*"(sources|recording_id|supervisions)":')


@dataclass(frozen=True)
class Layout:
    """How to read one list."""

    path: Path
    kind: Kind
    separator: str
    columns: tuple[str, ...]  # roles, and the headings of other columns; "" for one to ignore
    skipped: int = 0  # lines before the first row
    header: tuple[str, ...] = ()  # as the file spells it
    named: bool = False  # the user named the columns
    decimal_comma: bool = False  # in the scores

    @property
    def labels(self) -> dict[str, bool]:
        return LABELS | SPOOFING_LABELS if self.named else LABELS


def find_layout(path: Path, kind: Kind, columns: str | Sequence[str] | None = None) -> Layout:
    """Find a list's separator and columns from its header or, if it has none, from its values.

    `columns` names every column in order, as `enrol,test,_,score`, or renames some, as `who=speaker`.
    """
    _refuse_lhotse(path)
    lines = list(itertools.islice(read_lines(path), SAMPLE_LINES))
    first = next((line.strip() for line in lines if line.strip()), "")
    if not first:
        raise InputError(f"{path}: it is empty; {kind.expected}")
    layout: Layout | None
    try:
        names, renames = _parse_columns(columns)
        if names:
            layout = _as_named(path, kind, lines, names)
        elif JSON_START.match(first):
            layout = _of_json(path, kind, renames)
        else:
            layout = _by_header(path, kind, lines, renames) or _by_values(path, kind, lines)
        if layout is None:
            raise InputError(
                f"{kind.expected}; it begins {first[:80]!r}. Name other columns with {kind.naming}"
            )
        _check_columns(layout, renames)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    rows = _sample(lines[layout.skipped :], layout.separator)
    scores = "".join(dict(zip(layout.columns, row, strict=False)).get("score", "") for row in rows)
    return replace(layout, named=bool(columns), decimal_comma="," in scores and "." not in scores)


def _refuse_lhotse(path: Path) -> None:
    if not path.is_file():
        return
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            first = file.readline(1 << 16)
    except (OSError, EOFError, zlib.error):  # reading it as text gives the cause
        return
    if LHOTSE.match(first):
        raise InputError(
            f"{path}: it is a lhotse manifest; convert it with "
            "`lhotse kaldi export RECORDINGS SUPERVISIONS FOLDER`, and give that folder"
        )


def _parse_columns(columns: str | Sequence[str] | None) -> tuple[list[str], dict[str, str]]:
    """The user's `columns` as (all names in order, {old name: new name}). Only one of the two is filled."""
    if isinstance(columns, str):
        columns = columns.split(",") if "," in columns or "=" in columns else columns.split()
    pairs = [[_name(part) for part in item.split("=", 1)] for item in columns or ()]
    if len({len(pair) for pair in pairs}) > 1:
        raise InputError("name all columns in order, or rename some as old=new, but not both")
    return [pair[0] for pair in pairs if len(pair) == 1], dict(pair for pair in pairs if len(pair) == 2)


def _name(text: str) -> str:
    return "" if heading(text) in ("-", "_") else heading(text)


def _check_columns(layout: Layout, renames: dict[str, str]) -> None:
    if unknown := renames.keys() - set(layout.header):
        raise InputError(f"it has no column {min(unknown)!r} to rename")
    present = {"speaker" if name == "voxceleb_set" else name for name in layout.columns}
    if missing := [role for role in layout.kind.required if role not in present]:
        raise InputError(
            f"none of its columns ({', '.join(filter(None, layout.columns))}) is `{missing[0]}`; "
            f"name it with {layout.kind.naming}"
        )


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    """The cells of the lines that are neither blank nor comments."""
    rows = (split_cells(line, separator).values for line in lines if not is_comment(line))
    return [row for row in rows if any(row)]


def _as_named(path: Path, kind: Kind, lines: list[str], names: list[str]) -> Layout:
    """The layout with the user's names. A first row that does not fit them is skipped as a header."""
    columns = with_roles(names, kind)
    fitting = {mark: [row for row in _sample(lines, mark) if len(row) == len(names)] for mark in SEPARATORS}
    separator = max(SEPARATORS, key=lambda mark: len(fitting[mark]))
    if not fitting[separator]:
        raise InputError(f"{len(names)} columns are named, but none of its lines has that many")
    first, *rest = fitting[separator]
    if rest and _has_no_values(first) and not _fits(columns, first) and _fits(columns, rest[0]):
        number = [split_cells(line, separator).values for line in lines].index(first) + 1
        return Layout(path, kind, separator, columns, number, tuple(map(heading, first)))
    return Layout(path, kind, separator, columns)


def _of_json(path: Path, kind: Kind, renames: dict[str, str]) -> Layout:
    keys: dict[str, None] = {}  # of every line, since any may be the first to have an offset
    for number, line in enumerate(read_lines(path), 1):
        try:
            keys |= dict.fromkeys(map(heading, json_cells(line))) if line.strip() else {}
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    columns = with_roles([renames.get(key, key) for key in keys], kind)
    return Layout(path, kind, JSON_LINES, columns, header=tuple(keys))


def _by_header(path: Path, kind: Kind, lines: list[str], renames: dict[str, str]) -> Layout | None:
    """The layout that a header among the first lines gives, or None if there is no header."""
    found = []
    for (number, line), separator in itertools.product(enumerate(lines[:TITLE_LINES], 1), SEPARATORS):
        if separator == BLANKS and is_comment(line):
            continue
        header = tuple(map(heading, split_cells(line, separator).values))
        names = [renames.get(name, name) for name in header]
        roles = candidates(names, kind)
        named = len(roles) >= kind.header_roles and roles.keys() >= set(kind.required)
        if named and (kind is MANIFEST or _has_no_values(header)):
            # A title such as "Score and label" must not be taken for the header. So a line with a real
            # separator wins over one split at blanks, then the one with more roles, then the earlier one.
            merit = separator != BLANKS, len(roles), -number
            found.append((merit, separator, number, header, names))
    if not found:
        return None
    _, separator, number, header, names = max(found)
    return Layout(path, kind, separator, with_roles(names, kind), number, header)


def _by_values(path: Path, kind: Kind, lines: list[str]) -> Layout | None:
    """The layout of a list with no header: the separator and order that most lines fit, or None.

    Lines that do not fit are reported later, when the rows are read.
    """
    samples = {separator: _sample(lines, separator) for separator in SEPARATORS}
    words = {cell.lower() for rows in samples.values() for row in rows for cell in row}
    if kind is not MANIFEST and not words.isdisjoint(SPOOFING_LABELS):
        raise InputError(
            "it has the `bonafide` or `spoof` of ASVspoof and SASV, whose columns come in many orders; "
            f"name them with {kind.naming}, such as enrol,test,_,label,score"
        )
    support: dict[tuple[str, tuple[str, ...]], _Support] = {}
    for separator, rows in samples.items():
        orders = [tuple(order.split()) for order in kind.orders]
        if kind is SCORES and _could_be_bob(rows):
            orders.append(BOB)
        support |= {(separator, order): _support(order, rows, kind) for order in orders}
    separator, order = max(support, key=support.__getitem__)
    most = support[separator, order]
    if not most.fitting or not _fits(order, samples[separator][0]):
        return None
    best = [other for mark, other in support if mark == separator and support[mark, other] == most]
    if BOB in best:
        raise InputError(
            "its columns may be bob's claimed id, true id, probe and score, which hold no label; "
            f"if so, give --columns {','.join(BOB)}, and if not, name them likewise"
        )
    if len(best) > 1:
        readings = " or ".join(",".join(order) for order in best)
        raise InputError(f"its columns could be {readings}; say which with {kind.naming}")
    return Layout(path, kind, separator, order)


def _could_be_bob(rows: list[list[str]]) -> bool:
    """Whether rows read as bob's make sense: some claimed ids are true, and each probe has one true id."""
    rows = [row for row in rows if len(row) == len(BOB)]
    truths = {(probe, true) for _, true, probe, _ in rows}
    return any(claimed == true for claimed, true, *_ in rows) and len(truths) == len(dict(truths))


class _Support(NamedTuple):
    """The evidence for an order of columns. The second count breaks ties in the first."""

    fitting: int  # rows whose cells suit their columns
    plausible: int  # those of them in which no name looks like a score or a label


def _support(order: tuple[str, ...], rows: list[list[str]], kind: Kind) -> _Support:
    rows = [row for row in rows if _fits(order, row, files=kind is MANIFEST)]
    places = [place for place, role in enumerate(order) if role not in ("score", "target")]
    odd = sum(any(_is_odd_name(row[place]) for place in places) for row in rows)
    return _Support(len(rows), len(rows) - odd)


def _is_odd_name(cell: str) -> bool:
    return cell.lower() in ("target", "nontarget", "tgt", "imp") or bool(FRACTION.fullmatch(cell))


def _fits(columns: tuple[str, ...], row: list[str], files: bool | None = None) -> bool:
    """Whether each cell of a row suits its column.

    With `files`, a path must look like a file's name. That is the default if there is no score or label.
    """
    if files is None:
        files = "score" not in columns and "target" not in columns

    def suits(role: str, cell: str) -> bool:
        if role == "target":
            return cell.lower() in LABELS or cell.lower() in SPOOFING_LABELS
        if role == "score":
            return _is_number(cell) or cell.lower() in NO_SCORE_WORDS
        if role == "path" and files:
            return bool(FILE_NAME.fullmatch(cell))
        return True

    return len(row) == len(columns) and all(map(suits, columns, row))


def _has_no_values(cells: Sequence[str]) -> bool:
    """Whether no cell is a number or a label, so that the line may be a header."""
    labels = (LABELS.keys() | SPOOFING_LABELS.keys()) - {"target", "true"}  # these two are also headings
    return not any(cell.lower() in labels or _is_number(cell) for cell in cells)


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return False
    return True
