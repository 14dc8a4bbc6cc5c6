"""Packing a model file's tensors never changes a value."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spkrec.packing import pack, rounded, unpack


def size(tensors):
    return sum(tensor.nbytes for tensor in tensors.values())


@given(st.sampled_from([8, 16, 32]), st.integers(-12, 3), st.integers(0, 99))
def test_packing_loses_nothing_and_rounded_tensors_shrink(bits, exponent, seed):
    values = torch.randn(16, 512, generator=torch.Generator().manual_seed(seed)) * 2.0**exponent
    values[seed % 16] = 0
    tensors = {
        "large": rounded(values, bits) if bits < 32 else values,
        "small": values[0],
        "counts": values.long(),
    }
    packed = pack(tensors)
    unpacked = unpack(packed)
    assert unpacked.keys() == tensors.keys()
    assert all(torch.equal(unpacked[name], tensors[name]) for name in tensors)
    assert size(tensors) - size(packed) == pytest.approx(values.nbytes * (1 - bits / 32), abs=32)


def test_a_tensor_whose_first_row_alone_is_round_is_kept_whole():
    values = torch.randn(16, 512)
    values[0] = 1
    assert torch.equal(unpack(pack({"values": values}))["values"], values)
