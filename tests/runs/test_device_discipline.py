"""Whole runs on a pretended GPU, so that a tensor left on the wrong device fails without a card.

Everything is computed on the CPU. Tensors carry a mark, report the device `cuda`, and obey CUDA's rules on
mixing. This says nothing of CUDA's own numerics or speed.
"""

import json

import polars as pl
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from spkrec.cli import main
from spkrec.data import extraction
from spkrec.models.stages import plain_loop
from spkrec.training import driver
from spkrec.training.hardware import Hardware

CUDA, CPU = torch.device("cuda"), torch.device("cpu")
PROPERTIES = {torch.Tensor.device: (CPU, CUDA), torch.Tensor.is_cpu: (True, False)}


def on_gpu(tensor):
    return tensor.__dict__.get("on_gpu", False)


def tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class PretendedGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__" and function.__self__ in PROPERTIES:
            return PROPERTIES[function.__self__][on_gpu(args[0])]
        if name == "_parse_to":
            return function(*args, **kwargs)
        inputs = tensors((args, kwargs))
        named = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.device)]
        target = any(map(on_gpu, inputs))
        if named or name == "cpu" or any(leaf == "cpu" for leaf in args if isinstance(leaf, str)):
            target = CUDA in named
        elif name in ("to", "type_as"):
            target = on_gpu(inputs[-1])
        elif name in ("numpy", "__array__"):
            assert not target, "a CUDA tensor cannot become an array"
        elif name in ("__getitem__", "__setitem__"):  # a CUDA tensor takes indices from either device
            assert on_gpu(args[0]) or not target, "a CPU tensor is indexed or filled by a CUDA one"
        elif name not in ("expand_as", "view_as", "copy_", "_has_compatible_shallow_copy_type"):
            assert not target or all(on_gpu(t) or not t.ndim for t in inputs), f"{name} mixes devices"
        args, kwargs = tree_map(lambda v: CPU if isinstance(v, torch.device) else v, (args, kwargs))
        result = function(*args, **kwargs)
        if name in ("to", "cpu") and result is args[0] and on_gpu(result) != target:
            result = result.clone()
        for tensor in tensors(result):
            tensor.on_gpu = target
        return result


def without_lightning(self, title, stage, data, resumption):
    plain_loop(stage, data)


def test_the_pretence_notices_a_stray_tensor():
    with PretendedGPU(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2).to(CUDA) + torch.ones(2)


@pytest.mark.parametrize(
    "setup",
    [
        "features=lsp model=vq model.codes=4 decision.calibrate=true",
        "features=lpcc features.method=covariance model=gmm model.components=2 model.covariance=full",
        "features.pitch=true model=gmm_ubm model.components=4 model.adaptation=mllr normalization.method=s",
        "model=compensated model.components=2 model.model.components=4 augment.snr_db=[20]",
        "model=supervector model.components=4 features.deltas=1",
        "model=anchor model.components=4 model.space=eigenvoices",
        "model=gmm_mlp model.components=4 model.epochs=2 model.impostors=codes model.codes=2",
        "model=pnn model.codes=null model.max_seconds=1 model.output=log_posterior",
        "model=hmm model.topology=left_to_right model.components=1 model.iterations=1",
        "model=dtw",
        "experiment=password_video model.components=4 model.video_states=2 data.phrases=2",
    ],
)
def test_a_run_keeps_to_its_device_and_gives_the_cpus_scores(setup, tmp_path, monkeypatch):
    corpus = "data.speakers=5 data.background_speakers=8 data.takes=4 data.seconds=0.6 figures=false"
    corpus += "" if "calibrate" in setup else " decision.false_accept=null"
    arguments = ["run", *setup.split(), *corpus.split(), f"cache_dir={tmp_path / 'cache'}"]
    assert main([*arguments, "trainer.accelerator=cpu", f"hydra.run.dir={tmp_path / 'cpu'}"]) == 0
    monkeypatch.setattr(Hardware, "local_devices", lambda *_: [CUDA])
    monkeypatch.setattr(driver.LightningDriver, "run", without_lightning)
    monkeypatch.setattr(
        extraction, "_in_parallel", lambda f, *columns: list(map(f, *columns))
    )  # modes are per thread
    with PretendedGPU():
        status = main([*arguments, f"hydra.run.dir={tmp_path / 'gpu'}"])
    assert status == 0, (tmp_path / "gpu" / "error.txt").read_text()
    cpu, gpu = (pl.read_csv(tmp_path / name / "scores.csv")["score"] for name in ("cpu", "gpu"))
    assert 0 < (cpu - gpu).abs().mean() < 0.02 * cpu.std()  # not equal: the torch forms ran, and no kernel
    assert json.loads((tmp_path / "gpu" / "metrics.json").read_text())["invalid_trials"] == 0
