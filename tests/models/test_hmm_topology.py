import torch

from spkrec import models
from spkrec.batch import Batch


def test_takes_shorter_than_the_states_open_no_forbidden_arc():
    short = Batch.of(torch.randn(2, 4, 3), torch.tensor([4, 3]))
    model = models.HMM(states=9, components=1, iterations=1, topology="left_to_right")
    model.enroll([short])
    assert not model.enrolled["transitions"].triu(2).any()
    assert not model(short).valid.any()
