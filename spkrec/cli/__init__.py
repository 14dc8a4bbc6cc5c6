"""The `spkrec` command. A command's module is imported only when it runs, so that help is instant."""

import importlib
import io
import os
import sys
import traceback

from spkrec.cli.collector import import_quickly
from spkrec.cli.parser import make_parser
from spkrec.errors import InputError

CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


def _import_plugin(name: str) -> None:
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise InputError(f"--plugin {name}: give a module's name as in an import, not a file's")
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"--plugin {name}: {error}; install it, or put its folder on PYTHONPATH") from None
    importlib.import_module("spkrec.component").trusted_packages.add(name.partition(".")[0])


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
    options = arguments if argv[:1] == ["run"] else vars(make_parser().parse_args(argv))
    try:
        for plugin in options.pop("plugin", []):
            _import_plugin(plugin)
        module = import_quickly(f"spkrec.cli.{options.pop('module')}")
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
