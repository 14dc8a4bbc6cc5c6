"""PLDA beside SpeechBrain's, and i-vector training beside its own matrix products."""

from typing import Any

import numpy as np
import torch
from harness import Peer, Race, at_sizes, to_numpy, within
from speechbrain.processing import PLDA_LDA
from torch import Tensor

from spkrec.batch import Batch
from spkrec.functional import TotalVariability
from spkrec.models import PLDA

ITERATIONS = 10  # both libraries' default; spkrec stops sooner once it has converged
TAKES = 10  # of each speaker, on average


def speaker_vectors(speakers: int, size: int) -> tuple[Tensor, Tensor]:
    """Vectors with correlated speakers and noise, and their labels. Speakers have 5 to 15 takes."""
    labels = torch.repeat_interleave(torch.randint(TAKES // 2, 3 * TAKES // 2 + 1, (speakers,)))
    voices, noise = (
        torch.randn(count, size) @ (torch.eye(size) + torch.randn(size, size) / (4 * size**0.5))
        for count in (speakers, len(labels))
    )
    return voices[labels] + noise, labels


def as_batch(vectors: Tensor, labels: Tensor | None = None) -> Batch:
    return Batch.of(vectors[:, None], torch.ones(len(vectors), dtype=torch.long), labels)


def as_speechbrain(vectors: Tensor, labels: Tensor | None = None) -> Any:
    segments = np.array([f"{row:07}" for row in range(len(vectors))], dtype=object)
    models, unknown = segments if labels is None else segments[labels], np.full(len(vectors), None)
    counts = np.ones((len(vectors), 1))
    return PLDA_LDA.StatObject_SB(models, segments, unknown, unknown, counts, vectors.double().numpy())


def trainers(vectors: Tensor, labels: Tensor, device: torch.device) -> tuple[Any, Any]:
    """Ours and SpeechBrain's. They are one model when ours has no shrinkage and theirs has full rank."""
    batch, statistics = as_batch(vectors, labels).to(device), as_speechbrain(vectors, labels)

    def ours() -> PLDA:
        model = PLDA(iterations=ITERATIONS, shrinkage=0.0).to(device)
        model.fit_background([batch])
        return model

    def theirs() -> Any:
        model = PLDA_LDA.PLDA(rank_f=vectors.shape[1], nb_iter=ITERATIONS)
        model.plda(statistics)
        return model

    return ours, theirs


def scorers(
    entries: Tensor, tests: Tensor, device: torch.device, pairs: Tensor | None = None
) -> tuple[Any, Any]:
    """For each library, a function from a trained model to the scores (tests, entries), or of the pairs."""
    enrolment, batch = as_batch(entries).to(device), as_batch(tests).to(device)
    sides, trials = (as_speechbrain(entries), as_speechbrain(tests)), PLDA_LDA.Ndx()
    trials.modelset, trials.segset = sides[0].modelset, sides[1].segset
    trials.trialmask = np.ones((len(entries), len(tests)), dtype=bool)  # it scores them all in any case

    def ours(model: PLDA) -> Tensor:
        model.enrolled.clear()
        model.enroll([enrolment])
        return model(batch, None if pairs is None else pairs.to(device)).value

    def theirs(model: Any, check_missing: bool = True) -> np.ndarray:
        parameters = model.mean, model.F, model.Sigma
        scores = PLDA_LDA.fast_PLDA_scoring(
            *sides, trials, *parameters, check_missing=check_missing
        ).scoremat.T
        return scores if pairs is None else scores[tuple(pairs.numpy().T)]

    return ours, theirs


def plda_training(device: torch.device, speakers: int, size: int) -> Race:
    vectors, labels = speaker_vectors(speakers, size)
    ours, theirs = trainers(vectors, labels, device)
    our_scores, their_scores = scorers(vectors[:50], vectors[:50], device)

    def check(our_model: PLDA, their_model: Any) -> tuple[bool, str]:
        agrees, how = within(0.05)(our_scores(our_model), their_scores(their_model))
        return agrees, f"scores {how}"

    work = f"PLDA training, {speakers:,} speakers, {len(vectors):,} × {size} vectors"
    return Race(work, ours, [Peer("SpeechBrain", [theirs])], check)


def plda_scoring(device: torch.device, count: int, size: int, listed: int | None = None) -> Race:
    vectors, labels = speaker_vectors(max(count // 5, 500), size)
    our_model, their_model = (train() for train in trainers(vectors, labels, device))
    pairs = torch.randint(count, (listed, 2)) if listed else None
    ours, theirs = scorers(vectors[:count], vectors[-count:], device, pairs)
    peers = [
        Peer("SpeechBrain", [lambda: theirs(their_model)]),
        Peer("SpeechBrain, check_missing=False", [lambda: theirs(their_model, check_missing=False)]),
    ]
    trials = f"{listed:,} listed pairs" if listed else "all pairs"
    work = f"PLDA enrolment and scores, {trials} of {count:,} × {count:,} vectors of {size}"
    return Race(work, lambda: ours(our_model), peers, within(0.05))


def total_variability(device: torch.device, recordings: int, components: int, rank: int) -> Race:
    """The floor is the four large products of an E step, with symmetric matrices as triangles."""
    space = TotalVariability(0.03 * torch.randn(components, 40, rank, device=device))
    counts = 6 * torch.rand(recordings, components, device=device)
    residuals = counts[..., None].sqrt() * torch.randn(recordings, components, 40, device=device)

    def products() -> tuple[Tensor, Tensor]:
        flat = residuals.flatten(1)
        return counts.T @ (counts @ space.grams), flat.T @ (flat @ space.matrix.flatten(0, 1))

    def check(ours: TotalVariability, _: Any) -> tuple[bool, str]:
        before, after = (found.gather(counts, residuals).log_likelihood for found in (space, ours))
        return bool(to_numpy(after > before)), "the likelihood rises"

    work = f"i-vector EM step, {recordings:,} recordings, {components} × 40, rank {rank}"
    floor = Peer("its matrix products alone", [products])
    return Race(work, lambda: space.maximize(space.gather(counts, residuals)), [floor], check)


CASES = {
    "plda_training": at_sizes(plda_training, (200, 50), (2000, 200)),
    "plda_scoring": at_sizes(plda_scoring, (100, 50), (2000, 200), (5000, 200, 40_000)),
    "ivector": at_sizes(total_variability, (200, 32, 50), (2000, 512, 200)),
}
