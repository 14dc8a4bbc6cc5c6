"""Mechhoud's protocol on LibriSpeech dev-clean: seven sentences of 3 s enrol a speaker, and three test."""

import logging
import tarfile
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from spkrec.data.audio import probe_all
from spkrec.data.recording import Corpus, Recording
from spkrec.data.splits import shuffle_key
from spkrec.data.tree import read_tree
from spkrec.errors import InputError

SUBSET = "dev-clean"
SECONDS = 3.0
ENROLMENTS, TESTS, CROSS_CHAPTER_TESTS = 7, 3, 5

log = logging.getLogger(__name__)


def load_librispeech(root: Path, *, seed: int, cross_chapter: bool = False) -> Corpus:
    """The corpus under `root`, downloaded if need be. `seed` draws from each speaker's longest chapter.

    With `cross_chapter` the enrolment is the same, and up to five tests come from other chapters.
    """
    folder = _fetch(Path(root).expanduser())
    sentences = sorted(read_tree(folder), key=lambda recording: shuffle_key(recording, seed))
    speakers: dict[str, dict[str | None, list[Recording]]] = defaultdict(lambda: defaultdict(list))
    for sentence, probe in zip(sentences, probe_all(sentences), strict=True):
        if probe.seconds >= SECONDS:
            cut = replace(sentence, end=SECONDS, unique_name=True)
            speakers[sentence.speaker][sentence.session].append(cut)
    recordings = []
    for speaker, chapters in sorted(speakers.items()):
        main, *others = sorted(chapters.values(), key=lambda takes: (-len(takes), takes[0].session))
        if len(main) < ENROLMENTS + TESTS:
            log.warning("left out speaker %s, who has no chapter with enough sentences", speaker)
            continue
        tests = main[ENROLMENTS : ENROLMENTS + TESTS]
        if cross_chapter:
            tests = [take for chapter in others for take in chapter][:CROSS_CHAPTER_TESTS]
        recordings += [replace(take, split="enroll") for take in main[:ENROLMENTS]]
        recordings += [replace(take, split="test") for take in tests]
    corpus = Corpus(recordings, probes=probe_all(recordings))
    if not corpus.split("test"):
        raise InputError(f"{folder}: no speaker has enough sentences of {SECONDS:g} s for the protocol")
    return corpus


def _fetch(root: Path) -> Path:
    folder = root / "LibriSpeech" / SUBSET
    for present in (folder, root / SUBSET):
        if present.is_dir():
            return present
    from torchaudio.datasets import LIBRISPEECH

    archive = root / f"{SUBSET}.tar.gz"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Unpacked in a temporary folder, so that a killed job leaves nothing that looks like a whole corpus.
        with FileLock(root / ".librispeech.lock"), tempfile.TemporaryDirectory(dir=root, prefix=".") as aside:
            if not folder.is_dir():
                if archive.is_file():
                    Path(aside, archive.name).symlink_to(archive.resolve())
                LIBRISPEECH(aside, url=SUBSET, download=True)
                Path(aside, "LibriSpeech", SUBSET).rename(folder)
    except (OSError, RuntimeError, EOFError, tarfile.TarError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"LibriSpeech could not be downloaded or unpacked ({cause}); "
            f"save {archive.name} from openslr.org/12 as {archive}"
        ) from error
    return folder
