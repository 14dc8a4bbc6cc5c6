"""Folders of noises and rooms, through the real commands."""

import re

import numpy as np
import pytest
import soundfile

from spkrec.cli import main


def write_sound(folder, seed):
    folder.mkdir(exist_ok=True)
    samples = np.random.default_rng(seed).normal(size=4000) * np.exp(-np.arange(4000) / 500)
    soundfile.write(folder / "sound.wav", samples / 5, 16000)
    return folder


@pytest.mark.parametrize("setting", ["channel.noise", "channel.rooms", "augment.noise", "augment.rooms"])
def test_scores_follow_a_folders_content_and_not_its_place(run, tmp_path, setting):
    def scores(folder, into):
        outcome = run("channel.snr_db=20", f"{setting}={folder}", into=into)
        assert folder.name.encode() not in (outcome.folder / "model.safetensors").read_bytes()
        return outcome.scores["score"].to_list()

    first = scores(write_sound(tmp_path / "private_sounds", seed=0), "first")
    assert scores(write_sound(tmp_path / "moved_sounds", seed=0), "moved") == first
    assert scores(write_sound(tmp_path / "private_sounds", seed=1), "edited") != first


def test_speed_copies_train_as_new_speakers(run):
    outcome = run("model=gmm_ubm", "model.components=2", "augment=training")
    assert re.search(r"background recordings of 18 speakers", outcome.metrics["training"][0])
    assert "#speed" not in (outcome.folder / "scores.csv").read_text()


def test_enrolling_later_needs_the_folder_again(run, voices, tmp_path, monkeypatch, capfd):
    rooms = write_sound(tmp_path / "rooms", seed=0)
    outcome = run("model=gmm_ubm", "model.components=2", f"augment.rooms={rooms}")
    takes = [str(path) for path in sorted(voices.rglob("*.flac"))[:3]]
    command = ["enroll", "new.safetensors", *takes, "--speaker", "alice", "--from", str(outcome.folder)]
    assert main(command) != 0 and "SPKREC_SOUNDS" in capfd.readouterr().err
    monkeypatch.setenv("SPKREC_SOUNDS", str(rooms))
    assert main(command) == 0
