"""What columns and labels are called, by spkrec and by other tools, and what each kind of list needs."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spkrec.errors import InputError


class Headings(NamedTuple):
    """Other names of a column. Some mean one thing in a list of recordings and another in one of trials."""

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
# These say which audio is meant, so a second column for one of them is never passed over.
PARTS = ("side", "start", "end", "start_sample", "end_sample")

TRUE_WORDS = ("1", "1.0", "1,0", "true", "yes", "target", "tgt", "genuine", "same")
FALSE_WORDS = (
    *("0", "0.0", "0,0", "-1", "false", "no"),
    *("nontarget", "non-target", "imp", "impostor", "different"),
)
LABELS = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False)
SPOOFING_LABELS = {"bonafide": True, "spoof": False}  # only in columns that the user has named
NO_SCORE_WORDS = ("", "na", "n/a", "#n/a", "null", "none")


class Kind(NamedTuple):
    """A kind of list."""

    roles: tuple[str, ...]  # the columns that it may have
    required: tuple[str, ...]
    header_roles: int  # a line that names fewer is no header
    orders: tuple[str, ...]  # of the columns in files with no header
    expected: str  # for messages: what it should look like
    naming: str  # and how a user names its columns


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
    return re.sub(r"\s+", "_", cell.strip().lower())


def claims(names: Sequence[str], kind: Kind) -> dict[str, list[str]]:
    """For each role that some of `names` may take, those with the best claim. A role's own name is best."""
    found = {}
    for role in kind.roles:
        others = HEADINGS.get(role, Headings())
        if kind is MANIFEST:
            ranks = [role, others.anywhere, others.of_recordings]
        else:
            ranks = [role, others.of_trials, others.anywhere]
        for rank in [" ".join(ranks)] if role in PARTS else ranks:
            if claimants := [name for name in names if name in rank.split()]:
                found[role] = claimants
                break
    return found


def with_roles(names: Sequence[str], kind: Kind) -> tuple[str, ...]:
    """`names` as spkrec calls them. A repeat of a column that has no role loses its name."""
    roles = {}
    for role, (first, *others) in claims(names, kind).items():
        if others:
            raise InputError(
                f"two columns, {first!r} and {others[0]!r}, could be its `{role}`; "
                f"rename one, or name the columns with {kind.naming}"
            )
        roles[first] = role
    return tuple("" if name in names[:index] else roles.get(name, name) for index, name in enumerate(names))
