"""Writing scores.csv, and reading it or another tool's scores as a table of trials."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from spkrec.errors import InputError
from spkrec.evaluation.results import GATE_PREFIX
from spkrec.evaluation.score_layouts import (
    BLANKS,
    FALSE_WORDS,
    NO_SCORE_WORDS,
    TRUE_WORDS,
    Layout,
    find_layout,
)
from spkrec.files import atomic

NAMES = ("speaker", "phrase", "path", "recording", "true_speaker", "true_phrase", "kind", "corpus")
FLAGS = ("target", "valid", "accepted", "identified")
# Spreadsheets run a cell that starts like this, quoted or not. The apostrophes make the escape reversible.
FORMULA = r"'*[=+\-@\t\r]"
VOXCELEB_SPEAKER = r"^(id\d+)/"


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write CSV atomically: flags as 0 and 1, text in quotes, an apostrophe before would-be formulas."""
    text = (cs.string() | cs.categorical() | cs.by_dtype(pl.Enum)).cast(pl.String)
    cells = table.lazy().with_columns(text.str.replace(f"^({FORMULA})", "'$1"), cs.boolean().cast(pl.Int8))
    with atomic(path) as temporary, temporary.open("wb") as file:
        cells.head(0).collect().write_csv(file)
        cells.sink_csv(file, include_header=False, quote_style="non_numeric")


def write_scores(trials: pl.DataFrame, path: Path) -> None:
    write_table(trials, path)


def read_scores(path: Path, key: Path | None = None) -> pl.DataFrame:
    """Trials with `score`, `target` and any other known column. With a key, exactly the key's trials."""
    trials = _read(path, "score")
    if key is not None:
        trials = _keyed(trials, path, _read(key, "target"), key)
    elif "target" not in trials:
        raise InputError(f"{path}: has no `target` or `label` column; give the trial list with --trials")
    return _with_voxceleb_speakers(trials.drop("line"))


def _read(path: Path, needed: str) -> pl.DataFrame:
    layout = find_layout(path, needed)
    columns = {name: value for name in layout.columns if (value := _parsed(name, layout)) is not None}
    try:
        table = _cells(path, layout).select("line", **columns).collect(engine="streaming")
        for name in (name for name in ("score", "target") if name in table and table[name].has_nulls()):
            line = table.filter(pl.col(name).is_null())["line"][0]
            cell = _cells(path, layout).filter(line=line).select(name).collect(engine="streaming").item()
            expected = "a number" if name == "score" else "a label such as 1, 0, target or nontarget"
            raise InputError(f"{path}, line {line}: expected {expected}, found {cell or ''!r}")
    except pl.exceptions.NoDataError:
        table = pl.DataFrame()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: cannot be read as a table ({str(error).splitlines()[0]})") from None
    if table.is_empty():
        raise InputError(f"{path}: has no trials")
    return table


def _cells(path: Path, layout: Layout) -> pl.LazyFrame:
    """The file's trials as text, with their line numbers."""
    names = [name or f"unnamed {index}" for index, name in enumerate(layout.columns)]
    names = [f"their {name}" if name == "line" else name for name in names]
    whole_lines = layout.separator == BLANKS
    cells = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=layout.skipped,
        separator="\0" if whole_lines else layout.separator,
        quote_char=None if whole_lines else '"',
        schema=dict.fromkeys(["text"] if whole_lines else names, pl.String),
        eol_char=layout.line_end,
        glob=False,
    ).with_row_index("line", layout.skipped + 1)
    if whole_lines:
        words = (
            pl.col("text").str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ").str.splitn(" ", len(names))
        )
        cells = cells.select("line", words.struct.rename_fields(names)).unnest("text")
    blank = pl.all_horizontal(pl.col(names).str.strip_chars().fill_null("") == "")
    if layout.header:
        return cells.filter(~blank, pl.col("line") > layout.skipped + 1)
    return cells.filter(~blank, ~pl.col(names[0]).fill_null("").str.starts_with("#"))


def _parsed(name: str, layout: Layout) -> pl.Expr | None:
    """A column's values, null where a cell cannot be read. None for a column that no metric uses."""
    cell = pl.col(name).str.strip_chars()
    if name in FLAGS or name.startswith(GATE_PREFIX):
        word = cell.str.to_lowercase()
        return pl.when(word.is_in(TRUE_WORDS)).then(True).when(word.is_in(FALSE_WORDS)).then(False)
    if name in ("score", "speaker_score", "sync_score"):
        spellings = {"−": "-", ",": "."} if layout.decimal_comma else {"−": "-"}
        number = cell.str.replace_many(spellings).cast(pl.Float64, strict=False).fill_nan(-float("inf"))
        absent = cell.str.to_lowercase().is_in(NO_SCORE_WORDS)
        # An empty cell is a trial without a score, but a line that stops short is a broken file.
        absent = absent.fill_null(layout.separator != BLANKS)
        return pl.when(absent).then(-float("inf")).otherwise(number)
    if name in NAMES:
        text = cell.str.to_lowercase() if name == "kind" else cell.str.replace(f"^'({FORMULA})", "$1")
        return text.cast(pl.Categorical)
    return None


def _keyed(scores: pl.DataFrame, path: Path, trials: pl.DataFrame, key: Path) -> pl.DataFrame:
    for table, file in ((scores, path), (trials, key)):
        if "speaker" not in table or "path" not in table:
            raise InputError(
                f"{file}: needs an enrolment and a test name on each line to match the two files"
            )
    on = [name for name in ("speaker", "phrase", "path", "recording") if name in scores and name in trials]
    trials = trials.drop("score", strict=False)
    scores = scores.drop(name for name in trials.columns if name in scores and name not in on)
    if scores.select(on).equals(trials.select(on)):
        return trials.hstack(scores.drop(on))
    joined = (
        trials.lazy()
        .join(scores.lazy(), on=on, how="left", nulls_equal=True)
        .collect(engine="streaming")
        .sort("line")
    )
    # Published lists repeat some trials, and so do the scores made from them.
    repeats = joined["line"].diff().eq_missing(0)
    if repeats.any():
        conflicts = joined.filter(repeats & (pl.col("score") != pl.col("score").shift()))
        if len(conflicts):
            raise InputError(f"{path}: has different scores for the trial {_first_trial(conflicts)}")
        joined = joined.filter(~repeats)
    missing = joined.filter(pl.col("score").is_null())
    if len(missing):
        raise InputError(
            f"{path}: has no score for {len(missing)} of the {len(trials)} trials in {key}, "
            f"such as {_first_trial(missing)} on line {missing['line'][0]}"
        )
    return joined


def _first_trial(table: pl.DataFrame) -> str:
    return f"`{table['speaker'][0]} {table['path'][0]}`"


def _with_voxceleb_speakers(trials: pl.DataFrame) -> pl.DataFrame:
    """VoxCeleb's lists enrol single files, but intervals must draw the people who speak in them."""
    if "speaker" not in trials:
        return trials
    files = trials["speaker"].unique()
    people = files.cast(pl.String).str.extract(VOXCELEB_SPEAKER)
    if people.has_nulls():
        return trials
    speaker = pl.col("speaker").replace_strict(files, people.cast(pl.Categorical))
    return trials.with_columns(enrolment=pl.col("speaker"), speaker=speaker)
