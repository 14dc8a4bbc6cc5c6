"""Keeping float32 arithmetic exact, whatever the surrounding program has traded for speed."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch

# Where torch says how float32 matrices are multiplied. All threads share these settings.
_PRODUCTS: dict[str, Any] = {"cuda": torch.backends.cuda.matmul, "cpu": torch.backends.mkldnn.matmul}  # type: ignore[attr-defined]
_NO_CHANGE = nullcontext()


class _ExactProducts:
    """Sets the highest precision while any thread is inside, and then restores the program's choice."""

    def __init__(self) -> None:
        self.lock, self.inside, self.undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            self.inside += 1
            if self.inside > 1:
                return
            for backend in _PRODUCTS.values():
                self.undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            # Torch also has an older setting. Reading it raises if the program has set the two at odds.
            with suppress(RuntimeError):
                self.undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")

    def __exit__(self, *_: Any) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self.undo.close()


_exact_products = _ExactProducts()


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Turns off autocast, and TF32 or bfloat16 matrix products, at almost no cost where they are off already.

    A full-covariance likelihood is a small difference of large products, too small for TF32's ten bits.
    """
    device_type = device.type
    rounded = device_type in _PRODUCTS and _PRODUCTS[device_type].fp32_precision not in ("none", "ieee")
    if rounded or _exact_products.inside or torch.is_autocast_enabled(device_type):
        return _exactly(device_type)
    return _NO_CHANGE


@contextmanager
def _exactly(device_type: str) -> Iterator[None]:
    no_autocast = (
        torch.autocast(device_type, enabled=False) if torch.is_autocast_enabled(device_type) else _NO_CHANGE
    )
    with _exact_products, no_autocast:
        yield
