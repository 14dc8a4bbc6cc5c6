"""Maximum-likelihood training of Gaussian mixtures by splitting and EM."""

import torch
from torch import Tensor

from spkrec.functional.mixture import Mixture, Statistics
from spkrec.functional.padding import take_frames
from spkrec.functional.splitting import plan_splits, split_means

MIN_COUNT = 1e-3  # frames; a component with less keeps its parameters
MIN_VARIANCE = 1e-8  # for a dimension that never varies


def maximize(statistics: Statistics, previous: Mixture, floor: float = 1e-3, shared: bool = False) -> Mixture:
    """The M step. No variance falls below `floor` times that of all the data, in any direction.

    With `shared`, the components of each mixture have one covariance.
    """
    full, counts = previous.full, statistics.counts[..., None]
    safe, seen = counts.clamp(min=MIN_COUNT), counts >= MIN_COUNT
    weights = safe / safe.sum(-2, keepdim=True)

    def per_variance(values: Tensor) -> Tensor:
        """Values (..., K, 1) in a shape that broadcasts against the variances, diagonal or full."""
        return values[..., None] if full else values

    means = (statistics.sums / safe).where(seen, previous.means)
    outer = means[..., None] * means[..., None, :] if full else means.square()
    variances = (statistics.squares / per_variance(safe) - outer).where(
        per_variance(seen), previous.variances
    )
    found = Mixture(weights[..., 0], means, variances)
    _, overall_variance = found.merged()
    least = (overall_variance * floor).clamp(min=MIN_VARIANCE)[..., None, :]
    if shared:
        variances = (
            (per_variance(weights) * variances).sum(counts.ndim - 2, keepdim=True).expand_as(variances)
        )
    variances = _floor_eigenvalues(variances, least) if full else torch.maximum(variances, least)
    return Mixture(found.weights, means, variances).to(dtype=previous.means.dtype)


def _floor_eigenvalues(covariances: Tensor, least: Tensor) -> Tensor:
    """Raise covariances (..., D, D) just enough that none is narrower than diag(least) in any direction."""
    scale = (least[..., None] * least[..., None, :]).sqrt()
    with torch.no_grad():  # the gradient of eigh is undefined where eigenvalues repeat
        scaled = (covariances / scale).nan_to_num()
        narrow = torch.linalg.cholesky_ex(scaled - torch.eye(scaled.shape[-1]).to(scaled)).info > 0
        values, vectors = torch.linalg.eigh(scaled[narrow])
        lift = torch.zeros_like(scaled)
        lift[narrow] = vectors * (1 - values).clamp(min=0)[..., None, :] @ vectors.mT
    return covariances + lift * scale


def split_components(mixtures: Mixture, empty: Tensor, size: int) -> Mixture:
    """Grow mixtures (G, K) to `size` components and refill the `empty` (G, K) ones, by halving the heaviest.

    The two halves move apart along the axis where the component is widest, relative to the whole mixture.
    """
    sources, sides = plan_splits(mixtures.weights, empty, size)
    spreads = mixtures.spreads
    _, overall_variance = mixtures.merged()
    widest = (spreads / overall_variance[:, None]).argmax(2, keepdim=True)
    axes = widest == torch.arange(spreads.shape[2], device=spreads.device)
    weights = take_frames(mixtures.weights, sources) / (1 + sides.abs())
    means = split_means(mixtures.means, axes * spreads.sqrt(), sources, sides)
    return Mixture(weights / weights.sum(1, keepdim=True), means, take_frames(mixtures.variances, sources))


def growth_schedule(components: int, iterations: int, between_splits: int = 4) -> list[int]:
    """The number of components at each EM step, doubling from one.

    >>> growth_schedule(3, iterations=2, between_splits=1)
    [1, 1, 2, 3, 3]
    """
    sizes = [1 << power for power in range(1, components.bit_length()) if 1 << power < components]
    # The first step only finds the centre about which the second gathers exact variances.
    return [1, 1] + [size for size in sizes for _ in range(between_splits)] + [components] * iterations
