"""The error that users can mend themselves."""

from collections.abc import Sequence

MAX_LISTED = 200


class InputError(ValueError):
    """A file, setting or request that spkrec refuses. Commands print it without a traceback."""

    @property
    def problems(self) -> list[str]:
        """One line for each thing that is wrong."""
        return [str(self)]


class InputErrors(InputError):
    """Several problems, for users to mend in one pass, as in `InputErrors("files", problems)`."""

    @property
    def problems(self) -> list[str]:
        return self.args[1]

    def __str__(self) -> str:
        noun, problems = self.args
        lines = [f"{len(problems)} {noun} cannot be used:", *problems[:MAX_LISTED]]
        if len(problems) > MAX_LISTED:
            lines.append(f"and {len(problems) - MAX_LISTED} more")
        return "\n  ".join(lines)


def refuse_all(problems: Sequence[str], noun: str) -> None:
    """Raise one error that lists every problem, if there are any."""
    problems = list(dict.fromkeys(problems))
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputErrors(noun, problems)
