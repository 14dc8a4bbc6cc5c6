"""The algorithms under the models, each on a small and a large input."""

import itertools
from typing import Any

import cv2
import faiss
import numpy as np
import torch
from harness import Peer, Race, at_sizes, to_numpy, within
from hmmlearn.base import BaseHMM
from peers import k_means
from sklearn.mixture import GaussianMixture
from torch import Tensor

from spkrec.batch import Batch
from spkrec.functional import Mixture, forward_backward, lbg, left_to_right, viterbi
from spkrec.functional.motion import block_grid, match_blocks
from spkrec.models import GMM, GMMUBM
from spkrec.models.mixtures import store_mixture


def codebooks(device: torch.device, speakers: int) -> Race:
    frames = torch.randn(speakers, 2000, 12)  # without clusters, so nobody converges early
    on_device = frames.to(device)

    def with_faiss(points: np.ndarray) -> np.ndarray:
        peer = faiss.Kmeans(12, 32, niter=20)
        peer.train(points)
        return peer.centroids

    def distortion(codes: Any) -> float:
        return torch.cdist(frames, torch.from_numpy(to_numpy(codes))).amin(2).square().mean().item()

    def check(ours: Any, theirs: Any) -> tuple[bool, str]:
        ratio = distortion(ours) / distortion(theirs)
        return ratio < 1.02, f"{ratio:.3f} of its distortion"

    peers = [
        Peer("scikit-learn", [lambda: [k_means(points, 32) for points in frames.numpy()]]),
        Peer("faiss", [lambda: [with_faiss(points) for points in frames.numpy()]]),
    ]
    return Race(
        f"LBG, {speakers} codebooks of 32 from 2,000 × 12", lambda: lbg(on_device, size=32), peers, check
    )


def random_mixture(components: int, dim: int = 39) -> Mixture:
    means = 0.3 * torch.randn(components, dim)
    return Mixture(torch.full((components,), 1 / components), means, 0.8 + 0.4 * torch.rand_like(means))


def as_scikit_learn(mixture: Mixture) -> GaussianMixture:
    peer = GaussianMixture(len(mixture.weights), covariance_type="diag")
    peer.weights_, peer.means_, peer.covariances_ = map(to_numpy, vars(mixture).values())
    peer.precisions_cholesky_ = peer.covariances_**-0.5
    return peer


def em_step(device: torch.device, count: int, components: int) -> Race:
    frames, start = torch.randn(count, 39), random_mixture(components)
    gmm, on_device = GMM(**vars(start.to(device))), frames.to(device)

    def with_scikit_learn() -> np.ndarray:  # fit(max_iter=1) would charge it for a second E step
        peer = as_scikit_learn(start)
        peer._m_step(frames.numpy(), peer._e_step(frames.numpy())[1])
        return peer.covariances_

    work = f"EM step, {count:,} × 39 frames, {components} components"
    return Race(
        work,
        lambda: gmm.maximize(gmm.statistics(on_device)).variances,
        [Peer("scikit-learn", [with_scikit_learn])],
    )


def scoring(device: torch.device, method: str, speakers: int, tests: int) -> Race:
    """Ratios on frames drawn from a UBM. The peer scores the UBM, then model by model."""
    ubm = random_mixture(512)
    ubm = Mixture(ubm.weights, 3 * ubm.means, ubm.variances)

    def takes(count: int) -> Batch:
        frames = ubm.means[torch.randint(512, (count, 1000))] + torch.randn(count, 1000, 39)
        return Batch.of(frames, torch.full((count,), 1000))

    model, batch = GMMUBM(components=512, scoring=method), takes(tests)
    store_mixture(model.background, ubm)
    model.enroll([takes(speakers)])
    frames, timed = batch.streams["audio"].values.flatten(0, 1).numpy(), min(speakers, 5)
    models = [as_scikit_learn(model.speaker_mixtures(torch.arange(timed))[n]) for n in range(timed)]
    background = as_scikit_learn(ubm).score_samples(frames)
    model, batch = model.to(device), batch.to(device)

    def with_scikit_learn() -> list[np.ndarray]:
        return [(peer.score_samples(frames) - background).reshape(tests, -1).mean(1) for peer in models]

    name = "top-5" if method == "top" else method
    work = f"{name} scores, {speakers} speakers × {len(frames):,} frames, 512 components"
    peer = Peer("scikit-learn", [with_scikit_learn], speakers / timed)
    return Race(work, lambda: model(batch).value.T, [peer], within(1e-2 if method == "top" else 1e-4))


class GivenEmissions(BaseHMM):
    def _compute_log_likelihood(self, X: np.ndarray) -> np.ndarray:
        return X


def decoding(device: torch.device, summed: bool, count: int) -> Race:
    arcs, start, _ = left_to_right(20, max_jump=2)
    table, emissions = arcs.double() / arcs.sum(1, keepdim=True), torch.randn(count, 200, 20)
    peer, flat, lengths = GivenEmissions(20), emissions.flatten(0, 1).double().numpy(), [200] * count
    peer.startprob_, peer.transmat_ = start.double().exp().numpy(), table.numpy()
    emissions, table, start = emissions.to(device), table.log().to(device), start.to(device)

    def ours() -> Tensor:
        return (forward_backward if summed else viterbi)(emissions, table, start=start)[1].flatten(0, 1)

    def theirs() -> np.ndarray:
        return (peer.predict_proba if summed else peer.predict)(flat, lengths)

    work = f"{'forward-backward' if summed else 'Viterbi with paths'}, {count:,} × 200 frames, 20 states"
    return Race(work, ours, [Peer("hmmlearn", [theirs])])


def block_matching(device: torch.device, count: int) -> Race:
    size, radius = 16, 7
    images = torch.randint(256, (count + 1, 120, 160), dtype=torch.uint8)
    corners = block_grid(4, 8, (size, size), images.device) + size
    on_device = images.to(device), corners.to(device)

    def with_opencv() -> np.ndarray:
        grey, reach = images.numpy(), size + radius
        costs = [
            cv2.matchTemplate(
                after[y - radius : y + reach, x - radius : x + reach],
                before[y : y + size, x : x + size],
                cv2.TM_SQDIFF,
            )
            for before, after in itertools.pairwise(grey)
            for y, x in corners.tolist()
        ]
        return np.reshape(costs, (count, len(corners), 2 * radius + 1, -1)) / size**2

    work = f"block matching, {count} image pairs × 32 blocks of {size} px, radius {radius}"
    return Race(
        work,
        lambda: match_blocks(*on_device, (size, size), radius),
        [Peer("OpenCV", [with_opencv])],
        within(0.1),
    )


CASES = {
    "lbg": at_sizes(codebooks, (4,), (200,)),
    "em": at_sizes(em_step, (2000, 32), (100_000, 512)),
    "top_c": at_sizes(scoring, ("top", 5, 2), ("top", 200, 100)),
    "exact": at_sizes(scoring, ("exact", 5, 2), ("exact", 200, 100)),
    "viterbi": at_sizes(decoding, (False, 10), (False, 5000)),
    "forward_backward": at_sizes(decoding, (True, 10), (True, 1000)),
    "blocks": at_sizes(block_matching, (10,), (500,)),
}
