"""The commands and their options.

Each command names a module of `spkrec.cli`. `main` calls that module's function of the same name as the
command, with the options as keywords.
"""

import argparse
from argparse import ArgumentParser
from pathlib import Path
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[ArgumentParser]"

MODEL_FILE = "a model file, such as voices.safetensors"
EXIT_STATUS = "The exit status is 0 to accept, 1 to reject and 2 on an error."


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "spkrec",
        description="Speaker recognition: experiments and enrolment.",
        epilog="`spkrec COMMAND --help` describes a command and its options.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    _add_experiment_commands(commands)
    _add_enrolment_commands(commands)
    _add_recognition_commands(commands)
    _add_file_commands(commands)
    _add_maintenance_commands(commands)
    return parser


def _add_experiment_commands(commands: Commands) -> None:
    _add(commands, "run", "run", "train and evaluate a system, or a sweep of them (-m)")  # Hydra parses it

    report = _add(
        commands,
        "report",
        "evaluate",
        "rebuild a sweep's table, summary.csv and figure",
        "The exit status is 1 if one of its jobs failed.",
    )
    report.add_argument("sweep", type=Path, help="the sweep's folder")

    evaluate = _add(commands, "evaluate", "evaluate", "compute metrics from a run, or any tool's score file")
    evaluate.add_argument("scores", type=Path, help="a score file, or a run's folder")
    evaluate.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also give the metrics for each value of this column; may be repeated",
    )
    evaluate.add_argument(
        "--recordings",
        type=Path,
        metavar="FILE",
        help="a table of the tests, with `path` and the columns for --by (default: the run's own)",
    )
    evaluate.add_argument(
        "--worst", type=int, metavar="N", help="list the N speakers and recordings that cause most errors"
    )
    _add_score_options(evaluate)

    compare = _add(
        commands,
        "compare",
        "compare",
        "compare systems on the same trials",
        "It prints their paired differences. --out saves DET curves and tables for a paper.",
    )
    compare.add_argument(
        "systems",
        nargs="+",
        type=Path,
        metavar="RUN_OR_SCORES",
        help="folders of runs or sweeps, or score files; each row of a sweep is a system",
    )
    compare.add_argument(
        "--name",
        action="append",
        default=[],
        dest="names",
        metavar="NAME",
        help="what to call a system; give it once for each, in order",
    )
    compare.add_argument(
        "--metric",
        action="append",
        default=[],
        dest="metrics",
        metavar="KEY",
        help="a metric to show, such as min_dcf; may be repeated, and the first ranks (default: eer)",
    )
    _add_score_options(compare)


def _add_enrolment_commands(commands: Commands) -> None:
    enroll = _add(commands, "enroll", "enrolment", "create a model file, or add speakers to one")
    _add_model_file(enroll)
    enroll.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="path",
        help="a manifest, or a folder of speakers' folders; with --speaker, files and folders of takes",
    )
    setup = enroll.add_mutually_exclusive_group()
    setup.add_argument(
        "--experiment",
        metavar="NAME",
        help="the set-up of a new file (default: speaker, or password if the takes have phrases)",
    )
    setup.add_argument(
        "--from",
        type=Path,
        dest="run",
        metavar="RUN_DIR",
        help="start a new file from the set-up, background and threshold of a run or of a model file",
    )
    enroll.add_argument("--speaker", metavar="NAME", help="the person who speaks in all the paths")
    enroll.add_argument("--phrase", help="with --speaker, the password that the takes say")
    enroll.add_argument("--replace", action="store_true", help="replace names that are already enrolled")
    enroll.add_argument(
        "--pooled",
        action="store_true",
        help="train the background on the people who enrol, instead of using the shipped one",
    )
    _add_false_accept(enroll)
    _add_device(enroll)

    remove = _add(commands, "remove", "enrolment", "remove a speaker, or one of their passwords")
    _add_model_file(remove)
    remove.add_argument("--speaker", required=True, metavar="NAME", help="the person to remove")
    remove.add_argument("--phrase", help="remove only this password of theirs")
    _add_device(remove)


def _add_recognition_commands(commands: Commands) -> None:
    identify = _add(commands, "identify", "enrolment", "say who speaks in each recording, or `unknown`")
    _add_model_file(identify)
    identify.add_argument("files", nargs="+", metavar="file", help="the recordings")
    identify.add_argument(
        "--closed-set", action="store_true", help="name the best match, even if it is below the threshold"
    )

    verify = _add(commands, "verify", "enrolment", "check that a recording is of a given person", EXIT_STATUS)
    _add_model_file(verify)
    verify.add_argument("file", help="the recording")
    verify.add_argument("--speaker", required=True, metavar="NAME", help="the person who is claimed")
    verify.add_argument("--phrase", help="the password that is claimed (default: any of theirs)")

    match = _add(commands, "match", "match", "check that two recordings are of one person", EXIT_STATUS)
    match.add_argument("first", help="a recording")
    match.add_argument("second", help="the recording to compare it with")
    match.add_argument(
        "--experiment",
        default="speaker",
        metavar="NAME",
        help="a set-up with a shipped background (default: speaker)",
    )
    _add_false_accept(match)

    for command in (identify, verify, match):
        _add_device(command)
        _add_json(command)


def _add_file_commands(commands: Commands) -> None:
    info = _add(commands, "info", "enrolment", "list a model file's set-up, entries and bytes by part")
    _add_model_file(info)
    _add_json(info)

    export = _add(commands, "export", "enrolment", "copy a model file without its enrolment features")
    _add_model_file(export)
    export.add_argument("out", type=Path, help="the smaller file to write; it must not exist yet")

    extract = _add(commands, "extract", "extract", "write each recording's vector, or its frames")
    _add_model_file(extract, "a model file, or a run's folder")
    extract.add_argument("path", type=Path, help="a manifest, a folder or one recording")
    extract.add_argument("--out", type=Path, required=True, metavar="FILE", help="an .npz, or a Kaldi .ark")
    extract.add_argument("--frames", action="store_true", help="write the front end's frames, not vectors")
    _add_device(extract)


def _add_maintenance_commands(commands: Commands) -> None:
    cache = _add(commands, "cache", "cache", "report the size of the cache, or clear it")
    cache.add_argument(
        "--clear", action="store_true", help="delete what spkrec computed; other files and downloads stay"
    )
    cache.add_argument(
        "--cache-dir", type=Path, metavar="DIR", help="the cache (default: $SPKREC_CACHE, or .spkrec-cache)"
    )

    doctor = _add(
        commands,
        "doctor",
        "doctor",
        "report the installation and, on a GPU, check and time the kernels",
        "Kernels that are right and faster become the default on that GPU. "
        "The exit status is 1 if a check failed.",
    )
    _add_json(doctor)


def _add(commands: Commands, name: str, module: str, summary: str, details: str = "") -> ArgumentParser:
    """A command. `summary` is its line in the list of commands, and its own help adds `details`."""
    description = f"{summary[0].upper()}{summary[1:]}. {details}"
    command = commands.add_parser(name, help=summary, description=description)
    command.set_defaults(module=module)
    return command


def _add_model_file(command: ArgumentParser, description: str = MODEL_FILE) -> None:
    command.add_argument("model_file", type=Path, help=description)
    command.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this module first, for a set-up with components of your own; may be repeated",
    )


def _add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", dest="as_json", help="print JSON")


def _add_device(command: ArgumentParser) -> None:
    command.add_argument("--device", help="where to compute, such as cuda or cuda:1 (default: cpu)")


def _add_false_accept(command: ArgumentParser) -> None:
    command.add_argument(
        "--false-accept",
        type=float,
        metavar="RATE",
        help="the share of impostors' attempts that the threshold may accept (default: the model's, or 0.01)",
    )


def _add_score_options(command: ArgumentParser) -> None:
    command.add_argument(
        "--trials", type=Path, metavar="FILE", help="a list of the trials that count, with their labels"
    )
    command.add_argument("--out", type=Path, metavar="DIR", help="a folder for the results and figures")
    command.add_argument(
        "--calibrated",
        action="store_true",
        help="the scores are log-likelihood ratios, so give act_dcf and cllr too",
    )
    command.add_argument(
        "--p-target",
        type=float,
        metavar="P",
        help="the target prior of the detection costs (default: a run's own, or 0.01)",
    )
    command.add_argument(
        "--columns",
        metavar="NAMES",
        help="the score file's columns in order, as in enrol,test,_,score: choose from enrol, test, score, "
        "label, true_speaker and side, with _ to skip one. Or rename columns, as in similarity=score",
    )
    command.add_argument("--trial-columns", metavar="NAMES", help="the same for the file of --trials")
    _add_json(command)
