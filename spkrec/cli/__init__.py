"""The `spkrec` command. A command's module is imported only when it runs, so that help is instant."""

import argparse
import gc
import importlib
import io
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from spkrec.errors import InputError

CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("spkrec", description="Speaker recognition: experiments and enrolment.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str, json: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(module=module)
        if module == "enrolment":
            added.add_argument("model_file", type=Path, help="such as voices.safetensors")
            added.add_argument(
                "--plugin", action="append", default=[], metavar="MODULE", help="import your own components"
            )
        if json:
            added.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
        return added

    command("run", "run", "train and evaluate a system, or a sweep of them (-m)")
    report = command("report", "evaluate", "rebuild a sweep's table, summary.csv and figure")
    report.add_argument("sweep", type=Path)
    evaluate = command("evaluate", "evaluate", "compute metrics from any tool's score file", json=True)
    evaluate.add_argument("scores", type=Path)
    evaluate.add_argument("--trials", type=Path, help="a key that says which trials are targets")
    evaluate.add_argument("--out", type=Path, help="a folder for metrics.json and the figures")
    evaluate.add_argument("--calibrated", action="store_true", help="the scores are log-likelihood ratios")
    evaluate.add_argument(
        "--p-target",
        type=float,
        default=0.01,
        metavar="P",
        help="the target prior of the DCF (default: 0.01)",
    )
    evaluate.add_argument(
        "--columns",
        metavar="NAMES",
        help="the score file's columns in order, from enrol, test, score, label, true_speaker, side, "
        "and _ for one to skip; or renames, such as dist=score",
    )
    evaluate.add_argument("--trial-columns", metavar="NAMES", help="the same for --trials")
    enroll = command("enroll", "enrolment", "create a model file, or add speakers to one")
    enroll.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="path",
        help="a manifest, or a folder of speakers' folders; with --speaker, files and folders of takes",
    )
    setup = enroll.add_mutually_exclusive_group()
    setup.add_argument(
        "--experiment", help="the set-up (default: speaker, or password where there are phrases)"
    )
    setup.add_argument(
        "--from", type=Path, dest="run", metavar="RUN_DIR", help="reuse a background and threshold"
    )
    enroll.add_argument("--speaker", help="whose takes the paths are")
    enroll.add_argument("--phrase", help="the password that those takes say")
    enroll.add_argument(
        "--false-accept", type=float, metavar="RATE", help="for the threshold (default: 0.01)"
    )
    enroll.add_argument("--replace", action="store_true", help="replace names that are already enrolled")
    remove = command("remove", "enrolment", "remove a speaker, or one of their passwords")
    identify = command("identify", "enrolment", "say who speaks in each file, or unknown", json=True)
    identify.add_argument("files", nargs="+", metavar="file")
    identify.add_argument("--closed-set", action="store_true", help="always name the best match")
    verify = command(
        "verify", "enrolment", "check a claim: exit 0 to accept, 1 to reject, 2 on error", json=True
    )
    verify.add_argument("file")
    for claim in (remove, verify):
        claim.add_argument("--speaker", required=True)
        claim.add_argument("--phrase", help="default: all of the speaker's passwords")
    command("info", "enrolment", "list a model file's set-up, entries and bytes by part", json=True)
    command("export", "enrolment", "write the compact model alone").add_argument("out", type=Path)
    cache = command("cache", "cache", "report the size of the cache, or clear it")
    cache.add_argument("--clear", action="store_true", help="delete everything in it")
    cache.add_argument("--cache-dir", type=Path, metavar="DIR", help="default: the one that runs use")
    return parser


def _import_quickly(name: str) -> ModuleType:
    """Imports make a million objects and no garbage, so the collector is kept from ever scanning them."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _import_plugin(name: str) -> None:
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise InputError(f"--plugin {name}: give a module's name as in an import, not a file's")
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"--plugin {name}: {error}; install it, or put its folder on PYTHONPATH") from None


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return _dispatch(argv)
        finally:
            sys.stdout.flush()  # so that a closed pipe shows here, and not as Python exits
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return CLOSED_PIPE
    except SystemExit as ending:
        if isinstance(ending.__context__, BrokenPipeError):  # Rich exits with 1, which reads as a rejection
            return CLOSED_PIPE
        raise


def _dispatch(argv: list[str]) -> int:
    arguments = {"command": "run", "module": "run", "argv": argv[1:]}
    options = arguments if argv[:1] == ["run"] else vars(_parser().parse_args(argv))
    try:
        for plugin in options.pop("plugin", []):
            _import_plugin(plugin)
        module = _import_quickly(f"spkrec.cli.{options.pop('module')}")
        return getattr(module, str(options.pop("command")))(**options)
    except BrokenPipeError:
        raise
    except (InputError, OSError, ModuleNotFoundError) as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # a fault of spkrec's own; Python's exit status of 1 would read as a rejection
        traceback.print_exception(error)
    return 2
