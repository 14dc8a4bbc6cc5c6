"""The error that users can mend themselves."""

from collections.abc import Sequence

MAX_LISTED = 200


class InputError(ValueError):
    """A file, setting or request that spkrec refuses. Commands print it without a traceback."""

    def __init__(self, message: str, problems: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems) or [message]


def refuse_all(problems: Sequence[str], noun: str) -> None:
    """Raise one error that lists every problem, so that users mend them in a single pass."""
    problems = list(dict.fromkeys(problems))
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        lines = [f"{len(problems)} {noun} cannot be used:", *problems[:MAX_LISTED]]
        if len(problems) > MAX_LISTED:
            lines.append(f"and {len(problems) - MAX_LISTED} more")
        raise InputError("\n  ".join(lines), problems)
