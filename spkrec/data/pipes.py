"""The decoder pipes of Kaldi's wav.scp. Their words give a file and a channel; nothing is ever run."""

import getopt
import re
import shlex
from pathlib import PurePosixPath

from spkrec.errors import InputError

SHELL = re.compile(r"[|;&<>$`*?]")
FLAC_FLAGS = ["decode", "stdout", "silent", "totally-silent", "force"]


def parse_pipe(command: str) -> tuple[str, int | None]:
    """The file and side of `sph2pipe -f wav -p -c 1 FILE |` or `flac -cds FILE |`. Others are refused."""
    try:
        program, *words = shlex.split(command.removesuffix("|"))
        if command.endswith("|") and not SHELL.search(" ".join(words)):
            parse = {"sph2pipe": _sph2pipe, "flac": _flac}[PurePosixPath(program).name]
            return parse(words)
    except (ValueError, KeyError, getopt.GetoptError):
        pass
    raise InputError(
        f"{command!r} is a pipe, and spkrec runs no commands; name the audio file itself. "
        "Only pipes that just decode, with sph2pipe or flac, are understood"
    )


def _sph2pipe(words: list[str]) -> tuple[str, int | None]:
    options, (file,) = getopt.gnu_getopt(words, "pf:c:")
    return file, {None: None, "1": 0, "2": 1}[dict(options).get("-c")]


def _flac(words: list[str]) -> tuple[str, None]:
    options, (file,) = getopt.gnu_getopt(words, "cdsf", FLAC_FLAGS)
    if dict(options).keys().isdisjoint(("-d", "--decode")):
        raise ValueError("it encodes")
    return file, None
