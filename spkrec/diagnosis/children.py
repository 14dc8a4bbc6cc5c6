"""Calling a function in a child process, so that a crash or a hang does not end the caller."""

import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class Failure(Exception):
    """A one-line account of what went wrong in a child."""


def in_child(function: Callable[..., Any], *arguments: Any, seconds: float) -> Any:
    """What the function returns, or a Failure if it raises, dies or takes longer than `seconds`."""
    if seconds <= 0:
        raise Failure("not tried, for want of time; a second run is faster, since compiled code is kept")
    # The fork server imports the libraries once for all children, and never touches the card itself.
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["spkrec.cli.doctor", "spkrec.cli.run", "spkrec.training.job"])
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(writer, function, arguments))
    child.start()
    writer.close()
    try:
        if not reader.poll(seconds):
            raise Failure(f"no answer in {seconds:.0f} s")
        answer = reader.recv()
    except EOFError:
        child.join()
        raise Failure(f"crashed with exit code {child.exitcode}") from None
    finally:
        child.kill()
        child.join()
        reader.close()
    if isinstance(answer, Failure):
        raise answer
    return answer


def _answer(writer: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    """In the child: send the function's result, or a Failure."""
    try:
        writer.send(function(*arguments))
    except Failure as failure:
        writer.send(failure)
    except Exception as error:
        writer.send(Failure(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))
