"""Features are computed once, and are never stale or partial."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile
import torch

from spkrec import provenance
from spkrec.data import cache, extraction, store
from spkrec.data.corpus import load_corpus
from spkrec.data.extraction import Extractor
from spkrec.features import MFCC

CPU = torch.device("cpu")
SCALED = """
from spkrec.features import MFCC


class Scaled(MFCC):
    def analyze(self, waveforms, counts):
        from scaled_helper import FACTOR

        values, energies = super().analyze(waveforms, counts)
        return FACTOR * values, energies
"""


@pytest.fixture
def features(manifest, tmp_path):
    """Each enrolment take's frames, through the cache or not."""

    def extract(cached=True):
        corpus = load_corpus(manifest.path, seed=0)
        extractor = Extractor(
            {"audio": MFCC()}, CPU, store.Store(cache.Cache(tmp_path / "cache") if cached else None)
        )
        batches = extractor(corpus.recordings[:4], corpus.probes[:4]).batches(CPU)
        return torch.cat([batch.streams["audio"].values.flatten() for batch in batches])

    return extract


def test_other_models_and_seeds_share_features_and_other_front_ends_do_not(run, calls):
    run()
    heard = calls(extraction, "read_audio")
    run("model=gmm", "seed=1")
    assert not heard
    run("features.preemphasis=0.9")
    assert len(heard) == 24


def test_three_seeds_on_a_folder_decode_each_file_once(run, manifest, calls):
    manifest.path.unlink()
    heard = calls(extraction, "read_audio")
    jobs = run("-m", f"data.path={manifest.folder}", "seed=0,1,2").jobs
    assert len(heard) == len(manifest.rows) and len({tuple(job.scores["path"]) for job in jobs}) == 3


def test_an_edit_that_keeps_the_size_and_date_gives_fresh_features(features, manifest):
    path = manifest.folder / manifest.rows[0]["path"]
    samples, rate = soundfile.read(path)
    soundfile.write(path, samples, rate, format="WAV")
    before, stat = features(), path.stat()
    soundfile.write(path, samples[::-1], rate, format="WAV")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert torch.equal(features(), features(cached=False)) and not torch.equal(features(), before)


def test_two_jobs_fill_the_cache_at_once(features, monkeypatch, tmp_path):
    save, both = cache.save, threading.Barrier(2, timeout=60)

    def save_together(*args):
        both.wait()
        return save(*args)

    monkeypatch.setattr(cache, "save", save_together)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(features, [True, True]))
    assert all(torch.equal(result, features(cached=False)) for result in [*results, features()])
    assert len(list((tmp_path / "cache/features").iterdir())) == 1


def test_a_job_killed_while_writing_leaves_nothing_that_is_read(features, monkeypatch, tmp_path):
    def dying(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(cache, "save", dying)
        features()
    assert not list(tmp_path.glob("cache/features/*.safetensors"))
    assert torch.equal(features(), features(cached=False))


@pytest.mark.parametrize("zeroed", [False, True])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_is_cut_off_or_partly_zeroed_is_computed_again(features, tmp_path, kept, zeroed):
    whole = features().clone()
    (path,) = tmp_path.glob("cache/features/*")
    size = path.stat().st_size
    os.truncate(path, int(size * kept))
    if zeroed:
        os.truncate(path, size)
    assert torch.equal(features(), whole) and path.stat().st_size == size


def test_streaming_small_shards_from_disk_gives_the_same_scores(run, monkeypatch, calls):
    words = "model=gmm_ubm", "model.components=4", "model.iterations=2"
    resident = run(*words).scores
    monkeypatch.setattr(extraction, "SHARD_SECONDS", 5)
    monkeypatch.setattr(store, "RESIDENT_BYTES", 0)
    reads = calls(cache.Cache, "reread")
    streamed = run(*words, "cache_dir=other", into="streamed").scores
    assert len(reads) > len({key for _, _, key in reads}) > 3
    assert streamed["score"].to_list() == pytest.approx(resident["score"].to_list(), abs=1e-3)


def test_an_edit_to_a_helper_of_a_users_front_end_runs_a_finished_job_again(run, tmp_path, monkeypatch):
    (tmp_path / "scaled.py").write_text(SCALED)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    scores = []
    for factor in 1, 2:
        (tmp_path / "scaled_helper.py").write_text(f"FACTOR = {factor}")
        scores.append(run("features._target_=scaled.Scaled").scores["score"])
        for name in "scaled", "scaled_helper":  # as in a new process
            del sys.modules[name]
        provenance._outside_code.cache_clear()
    assert scores[1].to_list() == pytest.approx((2 * scores[0]).to_list(), rel=1e-3)


def test_a_front_end_that_leaves_no_frames_is_an_error(run, manifest):
    for split, cause in (
        ("test", "every trial is invalid"),
        ("enroll", "finds no speech in the takes of 'voice01'"),
    ):
        data = manifest.write([row | {"end": 0.2 if row["split"] == split else ""} for row in manifest.rows])
        assert cause in run(data, "features.frame_seconds=0.5", "model.codes=2", status=1).err
