import pytest
import torch

from spkrec.batch import Batch
from spkrec.functional.masking import Masks
from spkrec.models import crops as module
from spkrec.models.crops import Crops
from spkrec.steps.classification import hold_out

LENGTHS = [4, 10, 21, 39]


def numbered():
    """Two batches. A frame holds its label and its place."""
    places = torch.arange(40.0).expand(4, 40)
    return [
        Batch.of(torch.stack([labels[:, None].expand(4, 40), places], 2), torch.tensor(LENGTHS), labels)
        for labels in torch.arange(8).split(4)
    ]


@pytest.mark.parametrize("at_once", [1, 100, 10_000])
def test_covering_crops_are_full_and_as_many_as_fit(monkeypatch, at_once):
    monkeypatch.setattr(module, "READ_AT_ONCE", at_once)
    batches = list(Crops(numbered(), "audio", 10, 4, 1, seed=0, covering=True).loader())
    labels = torch.cat([batch.labels for batch in batches])
    assert labels.bincount().tolist() == [1, 1, 2, 4] * 2
    for batch in batches:
        frames, lengths, _ = batch.streams["audio"]
        assert (lengths == 10).all() and (frames[..., 0] == batch.labels[:, None]).all()
        whole = torch.tensor(LENGTHS)[batch.labels % 4, None]
        assert torch.equal(frames[..., 1], frames[:, :1, 1] + torch.arange(10) % whole)
        assert (frames[..., 1] < whole).all()


def test_validation_voices_leave_training_with_their_copies_at_other_speeds():
    voices = torch.arange(30).repeat(6)
    speakers = voices + 100 * (torch.arange(180) // 60)
    streams = Batch.of(torch.randn(180, 5, 2), torch.full((180,), 5)).streams
    crops = Crops([Batch(streams, speakers, speakers, voices=voices)], "audio", 5, 4, 1, seed=0)
    held = hold_out(crops, most=50).speakers
    assert held.unique(return_counts=True)[1].tolist() == [2, 2, 2] and (held < 100).all()
    trained = torch.cat([batch.speakers for batch in crops.loader()])
    assert len(trained) == 27 * 6 and not torch.isin(trained % 100, held).any()


def test_masks_hide_one_run_of_frames_and_one_of_bands():
    crops = torch.randn(200, 20, 10)
    hidden = Masks(time=0.25, bands=0.3)(crops, torch.Generator().manual_seed(0)) != crops
    frames, bands = hidden.all(2), hidden.all(1)
    assert torch.equal(hidden, frames[:, :, None] | bands[:, None])
    assert frames.sum(1).unique().tolist() == [0, 1, 2, 3, 4, 5] and bands.sum(1).max() == 3
    assert frames.any(0).all() and frames.diff().sum(1).max() == 2


def test_colour_is_one_filter_for_each_crop():
    coloured = Masks(colour=0.5)(torch.zeros(3, 4, 10), torch.Generator().manual_seed(0))
    assert (coloured == coloured[:, :1]).all() and torch.pdist(coloured[:, 0]).min() > 0.1
