"""Mixture likelihoods and statistics without a frames × components matrix in memory.

As in fused attention, one pass keeps a running log-sum-exp per frame, and a second recomputes each tile
of logits to weigh the frames. The last term is the constant one. It stays out of the matrix products,
where the -inf of an empty component would turn into NaN.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spkrec.kernels.cuda.tiles import accurate_dot, dot_tile, launch, split

FRAMES = 64  # in a tile
SPAN = 2048  # frames summed in float32 before they join a float64 total
LOWEST = tl.constexpr(-3e38)  # a finite first peak, so that -inf minus the peak is not NaN


@triton.jit
def _factor(
    rows: tl.tensor, live: tl.tensor, centre: tl.tensor, axes: tl.tensor, D: tl.constexpr
) -> tl.tensor:
    """(frames, axes): these axes of frame - centre, and 1 for axis D. `rows` point to the frames."""
    real = axes < D
    values = tl.load(rows[:, None] + axes[None, :], live[:, None] & real[None, :], 0.0)
    return values - tl.load(centre + axes, real, -1.0)[None, :]  # 0 - (-1) gives the 1


@triton.jit
def _monomials(
    rows: tl.tensor,
    live: tl.tensor,
    centre: tl.tensor,
    terms: tl.tensor,
    f: tl.tensor,
    D: tl.constexpr,
    F: tl.constexpr,
) -> tl.tensor:
    """(frames, f): the monomials numbered f, and 1 past the last term."""
    first = tl.load(terms + 2 * f, f < F, D).to(tl.int32)
    second = tl.load(terms + 2 * f + 1, f < F, D).to(tl.int32)
    return _factor(rows, live, centre, first, D) * _factor(rows, live, centre, second, D)


@triton.jit
def _logits(
    monomials: tl.tensor,
    held: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    centre: tl.tensor,
    terms: tl.tensor,
    mixture: tl.tensor,
    k: tl.tensor,
    components: tl.tensor,
    D: tl.constexpr,
    F: tl.constexpr,
    TERMS: tl.constexpr,
) -> tl.tensor:
    """(frames, k): the weighted log densities of components k, and -inf past the last component.

    The caller has computed `monomials` for the tile of terms numbered `held`. The others are computed here.
    """
    present = k < components
    logits = tl.zeros((rows.shape[0], k.shape[0]), tl.float32)
    for tile in range((F - 2) // TERMS + 1):
        f = tile * TERMS + tl.arange(0, TERMS)
        values = monomials
        if F - 1 > TERMS:  # noqa: SIM102 (decided when compiling)
            if tile != held:
                values = _monomials(rows, live, centre, terms, f, D, F)
        factors = tl.load(mixture + k[None, :] * F + f[:, None], present[None, :] & (f < F - 1)[:, None], 0.0)
        logits = accurate_dot(values, factors, logits)
    return logits + tl.load(mixture + k * F + F - 1, present, -float("inf"))[None, :]


@triton.jit
def _log_likelihoods(
    frames: tl.tensor,
    lengths: tl.tensor,
    centres: tl.tensor,
    coefficients: tl.tensor,
    terms: tl.tensor,
    pairs: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    states: tl.tensor,
    components: tl.tensor,
    D: tl.constexpr,
    F: tl.constexpr,
    FRAMES: tl.constexpr,
    COMPONENTS: tl.constexpr,
    TERMS: tl.constexpr,
) -> None:
    rest, state = split(tl.program_id(0), states)
    pair, tile = split(rest, tl.cdiv(width, FRAMES))
    recording, model = tl.load(pairs + 2 * pair).to(tl.int64), tl.load(pairs + 2 * pair + 1).to(tl.int64)
    length = tl.minimum(tl.load(lengths + recording), width)
    if tile * FRAMES < length:
        t = tile * FRAMES + tl.arange(0, FRAMES)
        rows, live, centre = frames + (recording * width + t) * D, t < length, centres + model * D
        mixture = coefficients + (model * states + state) * components * F
        monomials = _monomials(rows, live, centre, terms, tl.arange(0, TERMS), D, F)
        peak, mass = tl.full((FRAMES,), LOWEST, tl.float32), tl.zeros((FRAMES,), tl.float32)
        for first in range(0, components, COMPONENTS):
            k = first + tl.arange(0, COMPONENTS)
            logits = _logits(monomials, 0, rows, live, centre, terms, mixture, k, components, D, F, TERMS)
            higher = tl.maximum(peak, tl.max(logits, 1))
            mass = mass * tl.exp(peak - higher) + tl.sum(tl.exp(logits - higher[:, None]), 1)
            peak = higher
        tl.store(out + (pair * width + t) * states + state, peak + tl.log(mass), live)


@triton.jit
def _moments(
    frames: tl.tensor,
    lengths: tl.tensor,
    weights: tl.tensor,
    centres: tl.tensor,
    coefficients: tl.tensor,
    terms: tl.tensor,
    models: tl.tensor,
    slots: tl.tensor,
    likelihoods: tl.tensor,
    sums: tl.tensor,
    width: tl.tensor,
    components: tl.tensor,
    SPAN: tl.constexpr,
    D: tl.constexpr,
    F: tl.constexpr,
    FRAMES: tl.constexpr,
    COMPONENTS: tl.constexpr,
    TERMS: tl.constexpr,
) -> None:
    rest, term_tile = split(tl.program_id(0), (F - 2) // TERMS + 1)
    rest, component_tile = split(rest, tl.cdiv(components, COMPONENTS))
    recording, span = split(rest, tl.cdiv(width, SPAN))
    stop = tl.minimum(tl.minimum(tl.load(lengths + recording), width), (span + 1) * SPAN)
    if span * SPAN < stop:
        model = tl.load(models + recording).to(tl.int64)
        centre, mixture = centres + model * D, coefficients + model * components * F
        k = component_tile.to(tl.int32) * COMPONENTS + tl.arange(0, COMPONENTS)
        f = term_tile * TERMS + tl.arange(0, TERMS)
        total, counts = tl.zeros((COMPONENTS, TERMS), tl.float32), tl.zeros((COMPONENTS,), tl.float32)
        for first in range(span * SPAN, stop, FRAMES):
            t = first + tl.arange(0, FRAMES)
            at, live = recording * width + t, t < stop
            rows = frames + at * D
            monomials = _monomials(rows, live, centre, terms, f, D, F)
            logits = _logits(
                monomials, term_tile, rows, live, centre, terms, mixture, k, components, D, F, TERMS
            )
            ratios = logits - tl.load(likelihoods + at, live, 0.0)[:, None]
            # A log posterior is at most 0, but rounding or padding could give more and overflow.
            masses = tl.exp(tl.where(ratios > 0, 0.0, ratios)) * tl.load(weights + at, live, 0.0)[:, None]
            total = accurate_dot(tl.trans(masses), monomials, total)
            counts += tl.sum(masses, 0)
        out, present = sums + (tl.load(slots + recording).to(tl.int64) * components + k) * F, k < components
        mask = present[:, None] & (f < F - 1)[None, :]
        tl.atomic_add(out[:, None] + f[None, :], total.to(tl.float64), mask, sem="relaxed")
        tl.atomic_add(out + F - 1, counts.to(tl.float64), present & (term_tile == 0), sem="relaxed")


@triton.jit
def _selected_totals(
    frames: tl.tensor,
    lengths: tl.tensor,
    centre: tl.tensor,
    coefficients: tl.tensor,
    selection: tl.tensor,
    pairs: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    components: tl.tensor,
    SPAN: tl.constexpr,
    CHOSEN: tl.constexpr,
    D: tl.constexpr,
    FRAMES: tl.constexpr,
    AXES: tl.constexpr,
) -> None:
    pair, span = split(tl.program_id(0), tl.cdiv(width, SPAN))
    recording, model = tl.load(pairs + 2 * pair).to(tl.int64), tl.load(pairs + 2 * pair + 1).to(tl.int64)
    stop = tl.minimum(tl.minimum(tl.load(lengths + recording), width), (span + 1) * SPAN)
    mixture, axes = coefficients + model * components * (2 * D + 1), tl.arange(0, AXES)
    totals = tl.zeros((FRAMES,), tl.float64)
    for first in range(span * SPAN, stop, FRAMES):
        t = first + tl.arange(0, FRAMES)
        at, live = recording * width + t, t < stop
        z, mask = _factor(frames + at * D, live, centre, axes, D), live[:, None] & (axes < D)[None, :]
        peak, mass = tl.full((FRAMES,), LOWEST, tl.float32), tl.zeros((FRAMES,), tl.float32)
        for rank in range(CHOSEN):
            chosen = mixture + tl.load(selection + at * CHOSEN + rank, live, 0).to(tl.int32) * (2 * D + 1)
            linear = tl.load(chosen[:, None] + axes[None, :], mask, 0.0)
            quadratic = tl.load(chosen[:, None] + D + axes[None, :], mask, 0.0)
            logit = tl.sum(z * (linear + z * quadratic), 1) + tl.load(chosen + 2 * D, live, 0.0)
            higher = tl.maximum(peak, logit)
            mass = mass * tl.exp(peak - higher) + tl.exp(logit - higher)
            peak = higher
        totals += tl.where(live, peak + tl.log(mass), 0.0).to(tl.float64)
    tl.store(out + tl.program_id(0), tl.sum(totals))


def _tiles(frames: Tensor, coefficients: Tensor) -> dict[str, int]:
    """The compile-time sizes that `_log_likelihoods` and `_moments` share."""
    components, terms = coefficients.shape[-2:]
    sizes = {"D": frames.shape[2], "F": terms, "FRAMES": FRAMES, "COMPONENTS": dot_tile(components, 64)}
    # Diagonal mixtures of up to 64 dimensions fit one tile of 128 terms. With more terms, a program holds
    # two tiles at once, so they must be smaller.
    return sizes | {"TERMS": dot_tile(terms - 1, 128) if terms <= 129 else 64, "num_stages": 1}


def log_likelihoods(
    frames: Tensor, lengths: Tensor, centres: Tensor, coefficients: Tensor, terms: Tensor, pairs: Tensor
) -> Tensor:
    width, (states, components) = frames.shape[1], coefficients.shape[1:3]
    out = frames.new_zeros(len(pairs), width, states)
    programs = len(pairs) * triton.cdiv(width, FRAMES) * states
    arguments = frames, lengths, centres, coefficients, terms, pairs, out, width, states, components
    launch(_log_likelihoods, programs, *arguments, **_tiles(frames, coefficients))
    return out


def moments(
    frames: Tensor,
    lengths: Tensor,
    weights: Tensor,
    centres: Tensor,
    coefficients: Tensor,
    terms: Tensor,
    models: Tensor,
    slots: Tensor,
    slot_count: int,
) -> tuple[Tensor, Tensor]:
    (batch, width), components, tiles = frames.shape[:2], coefficients.shape[1], _tiles(frames, coefficients)
    pairs = torch.stack([torch.arange(batch, device=frames.device), models], 1)
    likelihoods = log_likelihoods(frames, lengths, centres, coefficients[:, None], terms, pairs)[..., 0]
    sums = frames.new_zeros(slot_count, *coefficients.shape[1:], dtype=torch.float64)
    tiles["FRAMES"] = min(FRAMES, 2048 // tiles["TERMS"])  # larger tiles spill many more registers
    programs = batch * triton.cdiv(width, SPAN)
    programs *= triton.cdiv(components, tiles["COMPONENTS"]) * triton.cdiv(len(terms) - 1, tiles["TERMS"])
    inputs = frames, lengths, weights, centres, coefficients, terms, models, slots, likelihoods
    launch(_moments, programs, *inputs, sums, width, components, SPAN=SPAN, **tiles)
    live = torch.arange(width, device=frames.device) < lengths[:, None]
    totals = (likelihoods * weights).where(live, 0).sum(1, dtype=torch.float64)
    return sums, totals.new_zeros(slot_count).index_add_(0, slots, totals)


def selected_totals(
    frames: Tensor, lengths: Tensor, centre: Tensor, coefficients: Tensor, selection: Tensor, pairs: Tensor
) -> Tensor:
    width, dim = frames.shape[1:]
    out = frames.new_empty(len(pairs), triton.cdiv(width, SPAN), dtype=torch.float64)
    axes = triton.next_power_of_2(dim)
    tiles = {"CHOSEN": selection.shape[2], "D": dim, "FRAMES": max(2048 // axes, 2), "AXES": axes}
    arguments = frames, lengths, centre, coefficients, selection, pairs, out, width, coefficients.shape[1]
    launch(_selected_totals, out.numel(), *arguments, SPAN=SPAN, **tiles)
    return out.sum(1)
