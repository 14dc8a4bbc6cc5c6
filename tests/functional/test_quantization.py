import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans

from spkrec import kernels
from spkrec.functional import lbg
from spkrec.functional.padding import all_pairs
from spkrec.functional.quantization import total_distances

both_forms = pytest.mark.parametrize("backend", ["auto", "torch"])


def distances(frames, codebook):
    return (frames[:, None] - codebook).norm(dim=2)


def clustered(count, frames, dim):
    return (2 * torch.randn(count, 20, dim))[:, torch.randint(20, (frames,))] + torch.randn(
        count, frames, dim
    )


@both_forms
def test_lloyd_steps_equal_scikit_learn(device, backend):
    frames = clustered(3, 400, 5)
    with kernels.use(backend):
        found = lbg(frames.to(device), 7, iterations=5, tolerance=0, start=frames[:, :7])
    for points, codebook in zip(frames.numpy(), found.cpu(), strict=True):
        peer = KMeans(7, init=points[:7], n_init=1, max_iter=5, tol=0).fit(points)
        np.testing.assert_allclose(codebook, peer.cluster_centers_, atol=1e-4)


@pytest.mark.parametrize("size", [1, 5, 32])
def test_distortion_is_as_low_as_scikit_learns(device, size):
    frames = clustered(6, 1000, 12)
    codebooks = lbg(frames.to(device), size).cpu()
    ours = sum(distances(x, c).amin(1).square().sum() for x, c in zip(frames, codebooks, strict=True))
    assert ours < 1.05 * sum(KMeans(size, random_state=0).fit(x).inertia_ for x in frames.numpy())


@both_forms
def test_a_codebook_ignores_batch_mates_and_padding(device, backend):
    frames = clustered(3, 300, 4).to(device)
    frames[1, 77:] = torch.nan
    with kernels.use(backend):
        together = lbg(frames, 8, torch.tensor([300, 77, 0]))
        torch.testing.assert_close(together[1], lbg(frames[1:2, :77], 8)[0])


@both_forms
def test_an_offset_moves_the_codebook_with_it(device, backend):
    frames = (clustered(1, 500, 4) * 64).round().to(device) / 64  # so that adding the offset is exact
    with kernels.use(backend):
        torch.testing.assert_close(lbg(frames + 10_000, 4) - 10_000, lbg(frames, 4), atol=0.05, rtol=0)


def test_centred_and_repeated_frames_leave_no_cell_empty(device):
    frames = torch.cat([torch.zeros(200, 3), torch.randn(100, 3)]).to(device)
    frames -= frames.mean(0)
    assert len(distances(frames, lbg(frames[None], 32)[0]).argmin(1).unique()) == 32


def test_with_fewer_frames_than_codes_each_frame_is_a_code(device):
    frames = torch.randn(5, 3, device=device)
    assert distances(frames, lbg(frames[None], 16)[0]).amin(1).max() < 1e-5


@both_forms
def test_nan_is_refused(device, backend):
    frames = torch.randn(2, 50, 3, device=device)
    frames[1, 20, 1] = torch.nan
    with kernels.use(backend), pytest.raises(ValueError, match="NaN"):
        lbg(frames, 4)


@both_forms
def test_total_distances_equal_brute_force(device, backend):
    frames, lengths, codebooks = torch.randn(3, 70, 6), torch.tensor([70, 33, 0]), torch.randn(2, 5, 6)
    pairs = all_pairs(3, 2, "cpu")
    expected = [distances(frames[b, : lengths[b]], codebooks[m]).amin(1).sum() for b, m in pairs]
    with kernels.use(backend):
        found = total_distances(*(tensor.to(device) for tensor in (frames, lengths, codebooks, pairs)))
    torch.testing.assert_close(found.cpu(), torch.stack(expected))
