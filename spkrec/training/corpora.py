"""Loading a job's corpus, once for the jobs of a sweep that share it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from spkrec.data.audio import probe_all
from spkrec.data.corpus import load_corpus, read_background, read_recordings
from spkrec.data.extraction import undecodable
from spkrec.data.librispeech import load_librispeech
from spkrec.data.recording import Corpus, Recording
from spkrec.data.splits import refuse_overlaps
from spkrec.data.synthetic import load_synthetic
from spkrec.errors import InputError, refuse_all
from spkrec.training.settings import Data, Settings

KEPT = 8  # corpora; a sweep over seeds comes back to each


class Corpora:
    """Loading reads every byte for its digest, so a corpus is kept until a file of it is touched."""

    def __init__(self) -> None:
        self.loaded: dict[str, tuple[Corpus, list[Any]]] = {}

    def load(self, settings: Settings, sample_rate: int) -> Corpus:
        key = repr((settings.data, settings.seed, settings.cache_dir))
        corpus, stamps = self.loaded.pop(key, (None, None))
        if corpus is None or stamps != _stamps(corpus):
            corpus = _without_short_background(
                _load(settings, sample_rate), settings.data.min_background_seconds
            )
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
        corpus = load_librispeech(Path(data.path or "."), seed=seed, cross_chapter=data.cross_chapter)
        return _with_background(corpus, data)
    if data.path is None:
        names = "speakers", "background_speakers", "takes", "seconds", "phrases", "video"
        sizes = {name: getattr(data, name) for name in names}
        return _with_background(load_synthetic(settings.cache / "synthetic", seed=seed, **sizes), data)
    path, trials = Path(data.path), Path(data.trials) if data.trials else None
    background = Path(data.background) if data.background else None
    options = {name: getattr(data, name) for name in ("test_fraction", "allow_overlap", "columns")}
    try:
        return load_corpus(path, seed=seed, trials=trials, background=background, **options)
    except InputError:
        if trials is None:  # else most of the files may play no part
            _refuse_bad_files(read_recordings(path, data.columns), sample_rate)
        raise


def _without_short_background(corpus: Corpus, seconds: float) -> Corpus:
    pairs = list(zip(corpus.recordings, corpus.probes, strict=True))
    kept = [(row, probe) for row, probe in pairs if row.split != "background" or probe.seconds >= seconds]
    if len(kept) == len(pairs):
        return corpus
    if not any(row.split == "background" for row, _ in kept):
        note = f"no background recording lasts {seconds:g} s, so the shorter ones are all kept"
        return replace(corpus, notes=[*corpus.notes, note])
    note = f"left out {len(pairs) - len(kept):,} background recordings of under {seconds:g} s"
    recordings, probes = map(list, zip(*kept, strict=True))
    return replace(corpus, recordings=recordings, probes=probes, notes=[*corpus.notes, note])


def _with_background(corpus: Corpus, data: Data) -> Corpus:
    """A built-in corpus with `data.background` in place of its own background."""
    if data.background is None:
        return corpus
    kept = [place for place, row in enumerate(corpus.recordings) if row.split != "background"]
    rows, notes = [corpus.recordings[place] for place in kept], list(corpus.notes)
    added = read_background(Path(data.background), rows, notes)
    probes = [corpus.probes[place] for place in kept] + probe_all(added)
    joined = replace(corpus, recordings=rows + added, probes=probes, notes=notes)
    if not data.allow_overlap:
        refuse_overlaps(joined)
    return joined


def _refuse_bad_files(recordings: list[Recording], sample_rate: int) -> None:
    """Headers show some faults and only decoding shows others. If there are the first, list both kinds."""
    try:
        probe_all(recordings)
    except InputError as error:
        refuse_all(error.problems + undecodable(recordings, sample_rate), "recordings")
