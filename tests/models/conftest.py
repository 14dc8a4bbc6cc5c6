import pytest
import torch

from spkrec.batch import Batch


@pytest.fixture
def speech():
    """Makes batches of made-up frames: four sounds that every speaker shifts in a way of their own."""
    generator = torch.Generator().manual_seed(0)
    sounds = 3 * torch.randn(4, 5, generator=generator)
    voices = sounds + 0.7 * torch.randn(40, 4, 5, generator=generator)

    def make(speakers, takes=2, frames=120):
        people = torch.tensor(list(speakers)).repeat(takes)
        lengths = torch.randint(frames // 2, frames + 1, (len(people),), generator=generator)
        said = (torch.arange(frames) * 4 // lengths[:, None]).clamp(max=3)
        values = voices[people[:, None], said] + 0.5 * torch.randn(
            len(people), frames, 5, generator=generator
        )
        values[torch.arange(frames) >= lengths[:, None]] = 0
        batch = Batch.of(values, lengths, torch.arange(len(speakers)).repeat(takes))
        return Batch(batch.streams, batch.labels, people)

    return make
