"""What columns and labels are called, by spkrec and by other tools, and what each kind of list needs.

A column's *role* is spkrec's name for what it holds. In lists of trials or scores, the role `speaker` is
the enrolment side and `path` is the test.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spkrec.errors import InputError


class Headings(NamedTuple):
    """Other tools' names for a role, separated by spaces.

    Some hold in one kind of list only: `label` is the speaker in a manifest, and the target in a trial list.
    """

    anywhere: str = ""
    of_recordings: str = ""
    of_trials: str = ""


HEADINGS = {
    "path": Headings(
        "wav file filename file_name filepath file_path audio audio_path audio_filepath wav_path",
        of_trials="test test_id segmentid segment_id probe probe_id probe_key utt utterance",
    ),
    "speaker": Headings(
        "speaker_id spk spk_id spkid client_id",
        of_recordings="label subjectid subject_id",
        of_trials="enrol enroll enrolment enrollment enrol_id enroll_id model modelid model_id "
        "claimed claimed_id bio_ref_subject_id",
    ),
    "true_speaker": Headings(of_trials="true true_id real_id probe_subject_id"),
    "score": Headings("scores llr"),
    "target": Headings("label labels key", of_trials="is_target targettype"),
    "side": Headings(of_recordings="channel channel_selector", of_trials="channel"),
    "start": Headings("begin offset onset start_time begin_time"),
    "end": Headings("stop end_time stop_time"),
    "duration": Headings("dur"),
    "start_sample": Headings("begin_sample"),
    "end_sample": Headings("stop_sample"),
    "session": Headings("session_id"),
}
# These say which audio is meant. Two columns for one of them are refused, even if one has the better name.
PARTS = ("side", "start", "end", "start_sample", "end_sample")

TRUE_WORDS = ("1", "1.0", "1,0", "true", "yes", "target", "tgt", "genuine", "same")
FALSE_WORDS = (
    *("0", "0.0", "0,0", "-1", "false", "no"),
    *("nontarget", "non-target", "imp", "impostor", "different"),
)
SAVETXT_LABELS = {f"{number:.18e}": number == 1 for number in (1, 0, -1)}  # as numpy.savetxt writes them
LABELS = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False) | SAVETXT_LABELS
SPOOFING_LABELS = {"bonafide": True, "spoof": False}  # only in columns that the user has named
NO_SCORE_WORDS = ("", "na", "n/a", "#n/a", "null", "none")


class Kind(NamedTuple):
    """A kind of list."""

    roles: tuple[str, ...]  # the columns that it may have
    required: tuple[str, ...]
    header_roles: int  # a line must name at least this many roles to be the header
    orders: tuple[str, ...]  # the orders of columns that are tried for a file with no header
    expected: str  # for messages: what such a list should look like
    naming: str  # for messages: the option with which a user names its columns


SCORED_TRIALS = (
    "speaker path score target",
    "speaker path target score",
    "target speaker path score",
    "score speaker path target",
    "score target speaker path",
    "target score speaker path",
)
MANIFEST = Kind(
    roles=("path", "speaker", "split", "phrase", "session", "video", "duration", "voxceleb_set", *PARTS),
    required=("path", "speaker"),
    header_roles=2,
    orders=("speaker path",),
    expected="a manifest needs a header with `path` and `speaker`, or lines like `ann ann/1.wav`",
    naming="data.columns",
)
TRIALS = Kind(
    roles=("speaker", "path", "target", "side"),
    required=("speaker", "path", "target"),
    header_roles=3,
    orders=("speaker path target", "target speaker path", *SCORED_TRIALS),
    expected="expected lines like `enrol test target|nontarget` or `1|0 enrol test`, or a header with "
    "those three columns; put quotes around a name with spaces",
    naming="a header line",
)
SCORES = Kind(
    roles=("score", "true_speaker", *TRIALS.roles),
    required=("score",),
    header_roles=2,
    orders=("score target", "target score", "speaker path score", "score speaker path", *SCORED_TRIALS),
    expected="expected a header with a `score` column, or lines like `enrol test score`",
    naming="--columns",
)
KEY = TRIALS._replace(required=("target",), naming="--trial-columns")


def heading(cell: str) -> str:
    """A header's cell in the form in which names are compared: `Speaker ID` becomes `speaker_id`."""
    return re.sub(r"\s+", "_", cell.strip().lower())


def candidates(names: Sequence[str], kind: Kind) -> dict[str, list[str]]:
    """For each role, the columns among `names` that suit it best. Roles that no column suits are left out.

    A column with the role's own name wins over one with another tool's name for it.
    """
    found = {}
    for role in kind.roles:
        others = HEADINGS.get(role, Headings())
        if kind is MANIFEST:
            ranks = [role, others.anywhere, others.of_recordings]
        else:
            ranks = [role, others.of_trials, others.anywhere]
        if role in PARTS:
            ranks = [" ".join(ranks)]
        for rank in ranks:
            if suitable := [name for name in names if name in rank.split()]:
                found[role] = suitable
                break
    return found


def with_roles(names: Sequence[str], kind: Kind) -> tuple[str, ...]:
    """`names` with each replaced by its role, if it has one. A repeat of any other name is blanked."""
    roles = {}
    for role, (first, *others) in candidates(names, kind).items():
        if others:
            raise InputError(
                f"two columns, {first!r} and {others[0]!r}, could be its `{role}`; "
                f"rename one, or name the columns with {kind.naming}"
            )
        roles[first] = role
    return tuple("" if name in names[:index] else roles.get(name, name) for index, name in enumerate(names))
