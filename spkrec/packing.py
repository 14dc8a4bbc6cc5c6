"""Lossless storage of float32 tensors in 8 or 16 bits a value.

A tensor is packed only if it unpacks to exactly the same values. Shipped backgrounds are `rounded` first,
so that theirs do.
"""

import torch
from torch import Tensor

HALF, CODES, SCALES = "#half", "#codes", "#scales"  # what a packed tensor's name ends in
MIN_VALUES = 4096  # smaller tensors are left alone


def packable(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and tensor.numel() >= MIN_VALUES


def _as_bytes(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Codes (..., D) in int8, and scales (..., 1) in bfloat16, so that code × scale is exact in float32."""
    scales = (tensor.abs().amax(-1, keepdim=True) / 127).bfloat16()
    return (tensor / scales.float()).nan_to_num().round().to(torch.int8), scales


def rounded(tensor: Tensor, bits: int) -> Tensor:
    """The nearest tensor that packs into 8 or 16 bits a value."""
    if bits == 16:
        return tensor.half().float()
    codes, scales = _as_bytes(tensor)
    return codes * scales.float()


def _fits(tensor: Tensor, bits: int) -> bool:
    """Whether the tensor is unchanged by rounding to this many bits."""
    first_row = tensor.reshape(-1, tensor.shape[-1])[:1]  # most tensors fail here, which spares the rest
    return all(torch.equal(rounded(part, bits), part) for part in (first_row, tensor))


def pack(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors, each in the smallest form that is exact. A suffix on the name tells `unpack` the form."""
    packed = {}
    for name, tensor in tensors.items():
        if packable(tensor) and _fits(tensor, 8):
            packed[name + CODES], packed[name + SCALES] = _as_bytes(tensor)
        elif packable(tensor) and _fits(tensor, 16):
            packed[name + HALF] = tensor.half()
        else:
            packed[name] = tensor
    return packed


def unpack(packed: dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = {}
    for key, tensor in packed.items():
        if key.endswith(CODES):
            name = key.removesuffix(CODES)
            tensors[name] = tensor.float().mul_(packed[name + SCALES].float())
        elif key.endswith(HALF):
            tensors[key.removesuffix(HALF)] = tensor.float()
        elif not key.endswith(SCALES):
            tensors[key] = tensor
    return tensors
