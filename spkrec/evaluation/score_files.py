"""Writing scores.csv, and reading it or another tool's scores as a table of trials."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import polars as pl
import polars.selectors as cs

from spkrec.errors import InputError
from spkrec.evaluation.keys import keyed
from spkrec.evaluation.results import GATE_PREFIX
from spkrec.evaluation.scored import PART_SUFFIX
from spkrec.files import atomic
from spkrec.lists.columns import KEY, NO_SCORE_WORDS, SCORES, SPOOFING_LABELS, Kind
from spkrec.lists.layouts import Layout, find_layout
from spkrec.lists.tables import LINE, read_table
from spkrec.lists.text import BLANKS
from spkrec.lists.values import VOXCELEB_SPEAKER

NAMES = ("speaker", "phrase", "path", "recording", "true_speaker", "true_phrase", "kind", "corpus")
FLAGS = ("target", "valid", "accepted", "identified")
# Spreadsheets run a cell that starts like this as a formula, quoted or not, so it gets an apostrophe in
# front. Text that has apostrophes there already gets one more, so that reading can always remove one.
FORMULA = r"'*[=+\-@\t\r]"


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write CSV atomically: flags as 0 and 1, text in quotes, an apostrophe before would-be formulas."""
    text = (cs.string() | cs.categorical() | cs.by_dtype(pl.Enum)).cast(pl.String)
    cells = table.lazy().with_columns(text.str.replace(f"^({FORMULA})", "'$1"), cs.boolean().cast(pl.Int8))
    with atomic(path) as temporary, temporary.open("wb") as file:
        cells.head(0).collect().write_csv(file)
        cells.sink_csv(file, include_header=False, quote_style="non_numeric")


def read_scores(
    path: Path,
    key: Path | None = None,
    columns: str | None = None,
    key_columns: str | None = None,
    more: Sequence[str] = (),
) -> pl.DataFrame:
    """Trials with `score`, `target` and any other known column. With a key, exactly the key's trials.

    `columns` and `key_columns` name the columns of the two files, as `enrol,test,_,score`. `more`
    names other columns to keep as text, if either file has them.
    """
    trials = _read(path, SCORES, columns, more)
    if key is not None:
        trials = keyed(trials, path, _read(key, KEY, key_columns, more), key)
    elif "target" not in trials:
        if "speaker" not in trials or "true_speaker" not in trials:
            raise InputError(f"{path}: has no `target` or `label` column; give the trial list with --trials")
        claims = [name for name in ("speaker", "phrase") if name in trials and f"true_{name}" in trials]
        agree = pl.all_horizontal(pl.col(name).eq_missing(pl.col(f"true_{name}")) for name in claims)
        trials = trials.with_columns(target=agree)
    return _with_voxceleb_speakers(trials.drop(LINE))


def column_names(path: Path, kind: Kind, columns: str | None = None) -> list[str]:
    return list(filter(None, find_layout(path, kind, columns).columns))


def read_text_columns(path: Path, kind: Kind, names: Sequence[str]) -> pl.DataFrame:
    """A file's `path` column, and those of the named columns that it has, as text."""
    layout = find_layout(path, kind)
    table = read_table(layout, {name: _text(name) for name in ("path", *names) if name in layout.columns})
    if table.is_empty():
        raise InputError(f"{path}: has no rows")
    return table.drop(LINE).cast(pl.Categorical)


def _text(name: str) -> pl.Expr:
    """A text column, without outer spaces and without the apostrophe that `write_table` may have added."""
    return pl.col(name).str.strip_chars().str.replace(f"^'({FORMULA})", "$1")


def _read(path: Path, kind: Kind, columns: str | None, more: Sequence[str]) -> pl.DataFrame:
    layout = find_layout(path, kind, columns)
    values = {name: _text(name).cast(pl.Categorical) for name in more if name in layout.columns}
    values |= {name: value for name in layout.columns if (value := _parsed(name, layout)) is not None}
    table = read_table(layout, values)
    if table.is_empty():
        raise InputError(f"{path}: has no trials")
    for name in ("score", "target"):
        if name in table and table[name].has_nulls():
            _refuse_cell(layout, name, table.filter(pl.col(name).is_null())[LINE][0])
    return table


def _refuse_cell(layout: Layout, name: str, line: int) -> NoReturn:
    cell = read_table(layout, {name: pl.col(name)}).filter(pl.col(LINE) == line)[name][0] or ""
    expected = "a number" if name == "score" else "a label such as 1, 0, target or nontarget"
    problem = f"{layout.path}, line {line}: expected {expected}, found {cell!r}"
    if cell.lower() in SPOOFING_LABELS:
        problem += f"; to count spoofs as non-targets, name the columns with {layout.kind.naming}"
    raise InputError(problem)


def _parsed(name: str, layout: Layout) -> pl.Expr | None:
    """A column's values, null where a cell cannot be read. None for a column that no metric uses."""
    cell = pl.col(name).str.strip_chars()
    if name in FLAGS or name.startswith(GATE_PREFIX):
        word = cell.str.to_lowercase()
        true = [text for text, label in layout.labels.items() if label is True]
        false = [text for text, label in layout.labels.items() if label is False]
        return pl.when(word.is_in(true)).then(True).when(word.is_in(false)).then(False)
    if name == "score" or name.endswith(PART_SUFFIX):
        spellings = {"−": "-", ",": "."} if layout.decimal_comma else {"−": "-"}
        number = cell.str.replace_many(spellings).cast(pl.Float64, strict=False).fill_nan(-float("inf"))
        absent = cell.str.to_lowercase().is_in(NO_SCORE_WORDS)
        # A null cell between separators is a trial without a score. Where blanks separate the cells, it
        # means that the line stops short, so it stays null and is refused.
        absent = absent.fill_null(layout.separator != BLANKS)
        return pl.when(absent).then(-float("inf")).otherwise(number)
    if name in NAMES:
        text = cell.str.to_lowercase() if name == "kind" else _text(name)
        if name == "path" and "side" in layout.columns:
            text = text.str.strip_suffix(_side_suffix()) + _side_suffix()  # once, if it is there already
        return text.cast(pl.Categorical)
    return None


def _side_suffix() -> pl.Expr:
    """`:A`, `:B` or the like, as in `Recording.key`, since the two sides of a call are different tests."""
    side = pl.col("side").str.strip_chars().str.to_uppercase().replace({"0": "A", "1": "B"})
    return (":" + side.str.extract(r"^([AB]|\d\d?)$")).fill_null("")  # a `channel` may also be "phone"


def _with_voxceleb_speakers(trials: pl.DataFrame) -> pl.DataFrame:
    """Where every claim is a VoxCeleb path, move it to `enrolment`, and put its person in `speaker`.

    VoxCeleb's lists enrol single files, but intervals must draw the people who speak in them.
    """
    if "speaker" not in trials:
        return trials
    files = trials["speaker"].unique()
    people = files.cast(pl.String).str.extract(VOXCELEB_SPEAKER)
    if people.has_nulls():
        return trials
    speaker = pl.col("speaker").replace_strict(files, people.cast(pl.Categorical))
    return trials.with_columns(enrolment=pl.col("speaker"), speaker=speaker)
