import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from spkrec import kernels
from spkrec.data.recording import Recording
from spkrec.data.synthetic.faces import MIDDLE_X, MOUTH_Y
from spkrec.data.video import read_video
from spkrec.errors import InputError
from spkrec.features import Motion
from spkrec.functional.motion import block_grid, match_blocks, opening, without_rigid_motion
from spkrec.functional.mouth import track_mouth

REPORT = {"region": "frame", "subpixel": False, "remove_head": False}


def drifting(step, count=4, shape=(288, 360)):
    """A smooth texture that moves by `step` (down, right) pixels an image."""
    texture = F.interpolate(torch.rand(1, 1, 48, 60), shape, mode="bicubic")
    maps = torch.eye(2, 3).repeat(count, 1, 1)
    maps[:, :, 2] = -2 * torch.arange(count)[:, None] * (torch.tensor(step) / torch.tensor(shape)).flip(0)
    grid = F.affine_grid(maps, (count, 1, *shape), align_corners=False)
    images = F.grid_sample(texture.expand(count, -1, -1, -1), grid, "bicubic", "border", align_corners=False)
    return (255 * images[:, 0]).clamp(0, 255).byte()


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 4), st.integers(1, 50), st.integers(1, 60))
def test_the_kernel_equals_the_definition(height, width, radius, rows, columns):
    images = torch.randint(256, (3, rows, columns), dtype=torch.uint8)
    arguments = images, torch.randint(-8, 45, (4, 9, 2)), (height, width), radius, torch.randint(3, (4, 2))
    with kernels.use("torch"):
        expected = match_blocks(*arguments)
    torch.testing.assert_close(match_blocks(*arguments), expected)


def test_costs_are_mean_squared_differences(device):
    images = torch.randint(256, (2, 40, 60), dtype=torch.uint8)
    costs = match_blocks(images.to(device), torch.tensor([[10, 20]], device=device), (6, 11), 2)[0, 0]
    first, second = images.numpy().astype(float)
    expected = [
        [np.mean((first[10:16, 20:31] - second[y : y + 6, x : x + 11]) ** 2) for x in range(18, 23)]
        for y in range(8, 13)
    ]
    np.testing.assert_allclose(costs.cpu(), expected, rtol=1e-6)


def test_bad_arguments_never_reach_the_kernel():
    images, corners = torch.zeros(2, 9, 9, dtype=torch.uint8), torch.zeros(1, 2)
    with pytest.raises(ValueError, match="pairs must lie"):
        match_blocks(images, corners, (4, 4), 1, torch.tensor([[0, 2]]))
    with pytest.raises(ValueError, match="cannot match"):
        match_blocks(images, corners, (0, 4), 1)
    with pytest.raises(ValueError, match="uint8"):
        Motion()(images.float(), torch.arange(2.0))
    with pytest.raises(ValueError, match="must rise"):
        Motion()(images, torch.zeros(2))
    with pytest.raises(InputError, match="only to region=mouth"):
        Motion(region="frame", mouth_centre=(0.5, 0.5))


def test_the_reports_passage_vectors_are_whole_pixels(device):
    stream = Motion(**REPORT)(drifting((2, -3)).to(device), torch.arange(4, device=device) / 25)
    torch.testing.assert_close(stream.values.cpu(), torch.tensor([2.0, -3.0]).repeat(1, 3, 32))
    torch.testing.assert_close(stream.times.cpu(), torch.tensor([[0.02, 0.06, 0.1]]))


def test_subpixel_motion_is_measured_and_head_motion_removed():
    images, times = drifting((0.4, -1.3)), torch.arange(4) / 25
    moves = Motion(mouth_centre=(0.6, 0.5), remove_head=False)(images, times).values.view(-1, 2)
    torch.testing.assert_close(moves.mean(0), torch.tensor([0.4, -1.3]), atol=0.05, rtol=0)
    assert Motion(mouth_centre=(0.6, 0.5))(images, times).values.abs().mean() < 0.1


def test_values_do_not_depend_on_size_or_rate():
    moves = Motion(**REPORT)(drifting((1, 0), shape=(144, 180)), torch.arange(4) / 12.5).values
    torch.testing.assert_close(moves, torch.tensor([1.0, 0.0]).repeat(1, 3, 32))


def test_shift_turn_and_zoom_are_rigid_but_parting_is_not():
    places = block_grid(8, 4, (8, 16), torch.device("cpu")).float()
    rigid = places @ torch.tensor([[0.01, -0.03], [0.03, 0.01]]) + torch.tensor([1.0, 2.0])
    assert without_rigid_motion(rigid, places).abs().max() < 1e-5
    parting = torch.stack([(places[:, 0] >= 32).float(), torch.zeros(32)], 1)
    assert opening(without_rigid_motion(rigid + parting, places).flatten()) > 0.4


@pytest.mark.parametrize(
    "shape", [(0, 50, 50), (1, 50, 50), (3, 1, 1), (3, 7, 300), (2, 300, 5), (4, 90, 120)]
)
@pytest.mark.parametrize("settings", [{}, REPORT])
def test_blank_tiny_and_single_images_give_no_motion(shape, settings):
    stream = Motion(**settings)(torch.full(shape, 90, dtype=torch.uint8), torch.arange(shape[0]) / 25)
    assert stream.lengths.tolist() == [max(shape[0] - 1, 0)]
    assert stream.values.shape[2] == 64
    assert not stream.values.any()


def test_the_mouth_is_found_wherever_the_face_is(talking_faces):
    for take in talking_faces.split("test"):
        images = read_video(take).images
        assert (track_mouth(images).mean(0) - torch.tensor([MOUTH_Y + 2, MIDDLE_X])).abs().max() < 12
        moved = F.pad(images, (70, 0, 0, 30))
        assert (track_mouth(moved).mean(0) - torch.tensor([MOUTH_Y + 2, MIDDLE_X + 70])).abs().max() < 12


def test_the_mouth_is_found_on_a_real_face(corpora):
    path = corpora / "grid-video/s1/bbaf2n.mp4"
    middle = track_mouth(read_video(Recording(path, path.name)).images).mean(0)
    assert (middle - torch.tensor([214, 160])).abs().max() < 12
