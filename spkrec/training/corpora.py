"""Loading a job's corpus, once for the jobs of a sweep that share it."""

from pathlib import Path
from typing import Any

from spkrec.data.audio import probe_all
from spkrec.data.corpus import load_corpus, read_recordings
from spkrec.data.extraction import undecodable
from spkrec.data.librispeech import load_librispeech
from spkrec.data.recording import Corpus
from spkrec.data.synthetic import load_synthetic
from spkrec.errors import InputError, refuse_all
from spkrec.training.settings import Settings

KEPT = 8  # corpora; a sweep over seeds comes back to each


class Corpora:
    """Loading reads every byte for its digest, so a corpus is kept until a file of it is touched."""

    def __init__(self) -> None:
        self.loaded: dict[str, tuple[Corpus, list[Any]]] = {}

    def load(self, settings: Settings, sample_rate: int) -> Corpus:
        key = repr((settings.data, settings.seed, settings.cache_dir))
        corpus, stamps = self.loaded.pop(key, (None, None))
        if corpus is None or stamps != _stamps(corpus):
            corpus = _load(settings, sample_rate)
            stamps = _stamps(corpus)
        self.loaded = dict([*self.loaded.items(), (key, (corpus, stamps or []))][-KEPT:])
        return corpus


def _stamps(corpus: Corpus) -> list[Any]:
    files = dict.fromkeys(
        f for row in corpus.recordings for f in (row.source, row.video) if isinstance(f, Path)
    )
    try:
        return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    except OSError:  # loading again names the file
        return []


def _load(settings: Settings, sample_rate: int) -> Corpus:
    data, seed = settings.data, settings.seed
    if data.layout == "librispeech":
        return load_librispeech(Path(data.path or "."), seed=seed, cross_chapter=data.cross_chapter)
    if data.path is None:
        names = "speakers", "background_speakers", "takes", "seconds", "phrases", "video"
        sizes = {name: getattr(data, name) for name in names}
        return load_synthetic(settings.cache / "synthetic", seed=seed, **sizes)
    path, trials = Path(data.path), Path(data.trials) if data.trials else None
    try:
        return load_corpus(
            path, seed=seed, test_fraction=data.test_fraction, trials=trials, allow_overlap=data.allow_overlap
        )
    except InputError:
        if trials is None:  # else most of the files may play no part
            _refuse_bad_files(path, sample_rate)
        raise


def _refuse_bad_files(path: Path, sample_rate: int) -> None:
    """Headers show some faults and only decoding shows others. If there are the first, list both kinds."""
    recordings = read_recordings(path)
    try:
        probe_all(recordings)
    except InputError as error:
        refuse_all(error.problems + undecodable(recordings, sample_rate), "recordings")
