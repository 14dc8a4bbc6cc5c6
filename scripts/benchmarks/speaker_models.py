"""Each model enrols and identifies speakers from random frames of unequal lengths.

The peers start from other random values, so the check compares accuracy.
"""

import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from harness import Peer, Race, at_sizes, to_numpy
from peers import Frames, dtw_peer, gmm_peer, hmm_peer, pnn_peer, ubm_peer, vq_peer
from sklearn.neural_network import MLPClassifier

from spkrec.batch import Batch
from spkrec.models import DTW, GMMMLP, GMMUBM, HMM, MLP, PNN, VQ, Cosine, Model, SpeakerGMM
from spkrec.models.password import Password
from spkrec.steps import Anchor, Step, Supervector

TAKES, FRAMES, DIM, SOUNDS, TESTS = 3, 251, 13, 16, 20
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def speak(voices: torch.Tensor, labels: torch.Tensor, lengths: torch.Tensor | None = None) -> Batch:
    """Everyone says the same sounds in turn, at their own pace and in their voice (speakers, SOUNDS, D)."""
    lengths = torch.randint(FRAMES // 2, FRAMES + 1, labels.shape) if lengths is None else lengths
    sounds = torch.arange(int(lengths.max())) * SOUNDS // lengths[:, None]
    frames = voices[labels[:, None], sounds % SOUNDS] + torch.randn(*sounds.shape, voices.shape[2])
    return Batch.of(frames * (sounds < SOUNDS)[..., None], lengths, labels)


def make_voices(count: int, dim: int = DIM) -> torch.Tensor:
    return torch.randn(SOUNDS, dim) + 0.5 * torch.randn(count, 1, dim) + 0.3 * torch.randn(count, SOUNDS, dim)


def unpadded(batch: Batch) -> list[np.ndarray]:
    values, lengths, _ = batch.streams["audio"]
    return [row[:length].numpy() for row, length in zip(values, lengths, strict=True)]


def as_accurate(labels: torch.Tensor, ours: Any, theirs: Any) -> tuple[bool, str]:
    first, second = ((to_numpy(scores).argmax(1) == labels.numpy()).mean() for scores in (ours, theirs))
    return first >= second - 0.05, f"identify {first:.0%} and {second:.0%}"


def identification(device: torch.device, kind: type[Model | Step], speakers: int) -> Race:
    voices = make_voices(speakers + 50)
    background = speak(voices[speakers:], torch.arange(50).repeat_interleave(TAKES))
    enrolment = speak(voices, torch.arange(speakers).repeat_interleave(TAKES))
    tests = speak(voices, torch.randint(speakers, (TESTS,)))
    batches = [batch.to(device) for batch in (background, enrolment, tests)]

    def ours() -> torch.Tensor:
        model = kind().to(device)
        if isinstance(model, Step):
            model.fit(batches[:1])
            cosine = Cosine().to(device)
            cosine.enroll(
                [Batch.of(model.pool(batches[1:2])[:, None], torch.ones(speakers, dtype=torch.long))]
            )
            return cosine(model(batches[2])).value
        model.fit_background(batches[:1])
        model.enroll(batches[1:2])
        return model(batches[2]).value

    peers = []
    if kind in PEERS and speakers <= 100:
        takes = unpadded(enrolment)
        by_speaker = [takes[n : n + TAKES] for n in range(0, len(takes), TAKES)]
        data = Frames(np.concatenate(unpadded(background)), by_speaker, unpadded(tests))
        peers = [Peer(PEERS[kind][0], [functools.partial(PEERS[kind][1], data)])]
    work = f"{kind.__name__}, {speakers:,} speakers: train and score {TESTS} tests"
    return Race(work, ours, peers, functools.partial(as_accurate, tests.labels))


def perceptrons(device: torch.device, speakers: int) -> Race:
    """Training alone: both sides take 3,600 examples an epoch, half of them other speakers' frames."""
    hidden, batch_size, epochs, dim, own = 16, 256, 30, 24, 1800
    voices, labels = make_voices(speakers, dim), torch.arange(speakers)
    lengths, tests = torch.full((speakers,), 2000), speak(voices, labels)
    # Shuffled, so that the last tenth, which spkrec holds out, has every sound.
    frames = speak(voices, labels, lengths).streams["audio"].values[:, torch.randperm(2000)]
    frames, batches = frames[:, :own], [Batch.of(frames, lengths).to(device)]
    rivals = (labels[:, None] + torch.randint(1, speakers, (speakers, own))) % speakers
    examples = torch.cat([frames, frames[rivals, torch.randint(own, rivals.shape)]], 1).numpy()

    def ours() -> MLP:
        schedule = {"batch_size": batch_size, "epochs": epochs, "patience": epochs}
        model = MLP(hidden=hidden, impostors="frames", loss="cross_entropy", **schedule).to(device)
        model.enroll(batches)
        return model

    def theirs() -> list[MLPClassifier]:
        schedule = {"batch_size": batch_size, "max_iter": epochs, "n_iter_no_change": epochs}
        networks = (
            MLPClassifier([hidden], "logistic", learning_rate_init=0.01, random_state=0, **schedule)
            for _ in labels
        )
        return [
            network.fit(x, np.arange(2 * own) < own) for network, x in zip(networks, examples, strict=True)
        ]

    def check(model: MLP, networks: list[MLPClassifier]) -> tuple[bool, str]:
        scores = [[network.predict_proba(x)[:, 1].mean() for network in networks] for x in unpadded(tests)]
        return as_accurate(labels, model(tests.to(device)).value, scores)

    work = f"training {speakers} MLPs of {dim} × {hidden} × 1, {epochs} epochs"
    return Race(work, ours, [Peer("scikit-learn", [theirs])], check)


def at_three_sizes(kind: type[Model | Step]) -> Callable[[torch.device], Iterator[Race]]:
    return at_sizes(identification, (kind, 10), (kind, 100), (kind, 1000))


PEERS = {
    VQ: ("scikit-learn", vq_peer),
    SpeakerGMM: ("scikit-learn", gmm_peer),
    GMMUBM: ("scikit-learn", ubm_peer),
    PNN: ("scikit-learn and SciPy", pnn_peer),
    DTW: ("librosa", dtw_peer),
    HMM: ("hmmlearn", hmm_peer),
}
MODELS = {"vq": VQ, "gmm": SpeakerGMM, "gmm_ubm": GMMUBM, "mlp": MLP, "pnn": PNN, "dtw": DTW, "hmm": HMM}
MODELS |= {"anchor": Anchor, "supervector": Supervector, "gmm_mlp": GMMMLP, "password": Password}
CASES = {"mlp_training": at_sizes(perceptrons, (4,), (40,))} | {
    name: at_three_sizes(kind) for name, kind in MODELS.items()
}
