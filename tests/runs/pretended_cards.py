"""Pretended CUDA cards, for tests and for `scripts/count_operations.py`.

Everything is computed on the CPU. A tensor's storage carries the card that it is said to be on, and CUDA's
rules on mixing are enforced. This says nothing of CUDA's own numerics or speed.
"""

import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from spkrec.functional import padding
from spkrec.training import hardware

CPU = torch.device("cpu")
PROPERTIES = {
    torch.Tensor.device: lambda device: device,
    torch.Tensor.is_cpu: lambda device: device == CPU,
    torch.Tensor.is_cuda: lambda device: device != CPU,
}
UNCHECKED = {"_parse_to", "device", "__set__", "_has_compatible_shallow_copy_type"}
FOLLOW_THE_FIRST = {"expand_as", "view_as", "copy_", "__deepcopy__"}  # the others may be anywhere
MOVERS = {"to", "cpu", "cuda", "type_as", "as_tensor"}


def place(tensor):
    return getattr(tensor.untyped_storage(), "card", CPU)


def tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors(value)


def names_a_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cpu", "cuda")))


class Cards(TorchFunctionMode):
    def __init__(self, count, free_bytes):
        super().__init__()
        self.count, self.free_bytes = count, free_bytes
        self.current = 0  # what "cuda" means without an index
        self.used = set()  # the cards that have held a tensor
        self.allocated = self.peak = 0  # bytes, on all cards
        self.working = False  # whether the call in progress involves a card
        self.uploads = self.downloads = 0  # the copies that wait for the card

    def resolve(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return device
        index = self.current if device.index is None else device.index
        if index >= self.count:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return torch.device("cuda", index)

    def set_device(self, device):
        self.current = self.resolve(device).index

    def destination(self, name, args, kwargs, inputs):
        """Where the result lies. Raises where CUDA would."""
        named = [value for value in (*args, kwargs.get("device")) if names_a_device(value)]
        if named or name in ("cpu", "cuda"):
            return self.resolve(named[0] if named else name)
        places = [place(tensor) for tensor in inputs]
        cards = set(places) - {CPU}
        if not cards:
            return CPU
        if name in ("to", "type_as"):
            return places[-1]
        if name in FOLLOW_THE_FIRST:
            return places[0]
        assert name not in ("numpy", "__array__"), "a CUDA tensor cannot become an array"
        assert len(cards) == 1, f"{name} mixes cards"
        on_host = [
            tensor for tensor, where in zip(inputs, places, strict=True) if where == CPU and tensor.ndim
        ]
        if name in ("__getitem__", "__setitem__"):  # a CUDA tensor takes indices from the host too
            assert places[0] != CPU, "a CPU tensor is indexed or filled by a CUDA one"
            self.uploads += len(on_host)
        else:
            assert not on_host, f"{name} mixes devices"
        return cards.pop()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__" and function.__self__ in PROPERTIES:
            return PROPERTIES[function.__self__](place(args[0]))
        if name == "_parse_to" and args and isinstance(args[0], torch.Tensor):  # as in module.to(tensor)
            return place(args[0]), *function(*args, **kwargs)[1:]
        if name in UNCHECKED:
            return function(*args, **kwargs)
        inputs = list(tensors((*args, *kwargs.values())))
        source = place(inputs[0]) if inputs else CPU
        target = self.destination(name, args, kwargs, inputs)
        if target.type == "meta":
            return function(*args, **kwargs)
        assert target == CPU or kwargs.get("generator") is None, f"{name} mixes devices: a CPU generator"
        args = [CPU if names_a_device(value) else value for value in args]
        kwargs = kwargs | {"device": CPU} if names_a_device(kwargs.get("device")) else kwargs
        self.working = source != CPU or target != CPU
        try:
            result = args[0] if name == "cuda" else function(*args, **kwargs)
            if name in MOVERS and source != target and inputs and result is inputs[0]:
                result = result.clone()
        finally:
            self.working = False
        if source != CPU and (name == "tolist" or (name in MOVERS and target == CPU)):
            self.downloads += 1
        if source == CPU != target and name in (*MOVERS, "tensor") and not kwargs.get("non_blocking"):
            self.uploads += 1
        if target != CPU:
            for tensor in tensors([result]):
                self.hold(tensor.untyped_storage(), target)
        return result

    def hold(self, storage, card):
        if not hasattr(storage, "card"):
            storage.card = card
            self.used.add(card.index)
            self.allocate(storage.nbytes())
            weakref.finalize(storage, self.allocate, -storage.nbytes())

    def allocate(self, size):
        self.allocated += size
        self.peak = max(self.peak, self.allocated)


@contextmanager
def pretended_cards(count=2, free_bytes=80 << 30):
    """Within the block, torch and Lightning see `count` cards. Yields the mode, which has their record."""
    cards, submit = Cards(count, free_bytes), ThreadPoolExecutor.submit

    def with_cards(function, *args, **kwargs):  # torch's modes are per thread
        with cards:
            return function(*args, **kwargs)

    answers = {
        "is_available": lambda: count > 0,
        "device_count": lambda: count,
        "current_device": lambda: cards.current,
        "set_device": cards.set_device,
        "get_device_name": lambda device=None: "Pretended card",
        "get_device_capability": lambda device=None: (9, 0),
        "mem_get_info": lambda device=None: (cards.free_bytes, cards.free_bytes),
        "memory_allocated": lambda device=None: cards.allocated,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "get_rng_state_all": list,
        "is_current_stream_capturing": lambda: False,
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **answers))
        stack.enter_context(
            mock.patch.object(
                ThreadPoolExecutor, "submit", lambda pool, *args, **kw: submit(pool, with_cards, *args, **kw)
            )
        )
        stack.enter_context(
            mock.patch.object(torch.accelerator, "is_available", lambda: False)
        )  # it has no streams
        for remembered in (hardware._usable_cards, padding.free_bytes):
            remembered.cache_clear()
            stack.callback(remembered.cache_clear)
        yield stack.enter_context(cards)
