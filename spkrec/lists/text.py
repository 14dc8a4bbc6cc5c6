"""Lists as lines and cells. A line is a row, so that no stray quote can swallow the rows after it."""

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from spkrec.errors import InputError

BLANKS = " "  # as a separator: any run of white space
MAX_MEGABYTES = 512  # VoxCeleb 2's million rows take about 60
PADDING = " \t\n\r\xa0\ufeff\u200b"
WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')


class Cells(NamedTuple):
    values: list[str]
    unclosed: list[int]  # the places of the cells that open a quote and do not close it


def check_size(path: Path) -> None:
    """Refuse a list that is too large to hold as Python objects, one for each row."""
    if path.is_file() and path.stat().st_size > MAX_MEGABYTES << 20:
        raise InputError(f"{path}: it is larger than the limit of {MAX_MEGABYTES} MB for a list")


def read_lines(path: Path) -> Iterator[str]:
    """Every line, without its end."""
    not_text = f'{path}: it is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"'
    try:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                if "\0" in line:
                    raise InputError(not_text)
                yield line.rstrip("\n")
    except UnicodeDecodeError:
        raise InputError(not_text) from None
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror})") from error


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def split_cells(line: str, separator: str) -> Cells:
    """Split a line into cells. Quotes count only where they enclose a whole cell; any other quote is text."""
    if '"' not in line:
        parts = line.split() if separator == BLANKS else line.split(separator)
        return Cells([part.strip(PADDING) for part in parts], [])
    pairs = WORD.findall(line) if separator == BLANKS else _cell_pattern(separator).findall(separator + line)
    values = [(quoted.replace('""', '"') or bare).strip(PADDING) for quoted, bare in pairs]
    unclosed = [i for i, (_, bare) in enumerate(pairs) if values[i][:1] == '"' and bare.count('"') % 2]
    return Cells(values, unclosed)


@functools.cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    """Matches a separator and the cell after it. The first group is a quoted cell, the second a bare one."""
    mark = re.escape(separator)
    return re.compile(rf'{mark}(?: *"((?:[^"]|"")*+)" *(?={mark}|\Z)|([^{mark}]*))')


def json_cells(line: str) -> dict[str, str]:
    """A line of JSON as text by key."""
    try:
        values = json.loads(line, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise InputError("expected one JSON object on each line, as in NeMo's manifests")
    return {key: "" if value is None else str(value).strip() for key, value in values.items()}
