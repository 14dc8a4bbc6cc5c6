"""Frames from Hugging Face speech models, against the whole models as transformers runs them."""

import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file

from spkrec import Recognizer
from spkrec.cli import main
from spkrec.component import build
from spkrec.errors import InputError
from spkrec.features import SSL

transformers = pytest.importorskip("transformers")


def save_tiny_model(folder, kind="wav2vec2", seed=0, **settings):
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
    convolutions = {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    config = transformers.AutoConfig.for_model(
        kind, initializer_range=0.3, **sizes, **convolutions, **settings
    )
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


def sound(*shape):
    return 0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(1)) + 0.02


@torch.no_grad()
def hidden_states(model, waveform):
    inputs = transformers.AutoFeatureExtractor.from_pretrained(model)(
        waveform.numpy(), sampling_rate=16000, return_tensors="pt"
    )
    return transformers.AutoModel.from_pretrained(model)(**inputs, output_hidden_states=True).hidden_states


def test_the_published_model_gives_its_hidden_state():
    try:
        front_end = SSL(model="facebook/wav2vec2-base-960h", layer=2)
    except InputError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"the hub cannot be reached: {error}")
    frames, counts = front_end(sound(1, 8000))
    torch.testing.assert_close(frames, hidden_states(front_end.model, sound(8000))[2], atol=1e-3, rtol=1e-3)
    assert counts.tolist() == [24] and len(front_end.revision) == 40


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("wav2vec2", {}),
        ("wav2vec2", {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}),
        ("wavlm", {}),
        ("hubert", {}),
        ("data2vec-audio", {}),
        ("unispeech", {}),
        ("unispeech-sat", {}),
    ],
)
def test_each_kind_gives_the_chosen_layer(tmp_path, kind, settings):
    model = save_tiny_model(tmp_path, kind, **settings)
    expected = hidden_states(model, sound(4000))
    for layer in (0, 2):
        frames, _ = SSL(model=model, layer=layer).train()(sound(1, 4000))
        torch.testing.assert_close(frames, expected[layer], atol=1e-3, rtol=1e-3)


def test_no_later_layer_runs(tiny):
    front_end, called = SSL(model=tiny, layer=1), []
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: called.append(module)):
        front_end(sound(1, 4000))
    assert sum(type(module).__name__.endswith("EncoderLayer") for module in called) == 1


@pytest.mark.parametrize("settings", [{}, {"silence_db": 20.0, "normalize": "mean"}])
def test_batch_mates_and_padding_change_nothing(tiny, settings):
    front_end, waveforms = SSL(model=tiny, **settings), sound(3, 9000)
    waveforms[1, :1900] *= 1e-3
    waveforms[1, 5000:] = torch.nan
    frames, counts = front_end(waveforms, torch.tensor([9000, 5000, 100]))
    assert counts.tolist() == [27, 10 if settings else 15, 0]
    torch.testing.assert_close(frames[1:2, : counts[1]], front_end(waveforms[1:2, :5000])[0])
    assert not frames[1, counts[1] :].any() and not frames[2].any()


def test_a_long_recording_keeps_every_frame_and_its_gradient(tiny):
    waveform = sound(1, 40123).requires_grad_()
    frames, counts = SSL(model=tiny, window_seconds=1.0)(waveform)
    assert frames.shape == SSL(model=tiny)(waveform)[0].shape and counts.tolist() == [125]
    frames[:, :, 0].sum().backward()
    assert (waveform.grad[0, :40000].view(-1, 400).abs().sum(1) > 0).all()


def test_the_spec_names_the_weights_and_refuses_others(tmp_path):
    front_end = SSL(model=save_tiny_model(tmp_path))
    assert not front_end.state_dict()
    torch.testing.assert_close(build(front_end.spec())(sound(1, 4000)), front_end(sound(1, 4000)))
    spec, fingerprint = front_end.spec(), front_end.fingerprint()
    shutil.rmtree(tmp_path)
    assert SSL(model=save_tiny_model(tmp_path, seed=1)).fingerprint() != fingerprint
    with pytest.raises(InputError, match=f"{tmp_path.name} has changed"):
        build(spec)


def test_a_model_that_brings_its_own_code_is_refused_unrun(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "own")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="custom code"):
        SSL(model=str(folder))
    assert not (tmp_path / "ran").exists()


def test_bad_settings_are_refused(tiny, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"layer=4.* has 3"):
        SSL(model=tiny, layer=4)
    with pytest.raises(InputError, match="hears 16000 Hz"):
        SSL(model=tiny, sample_rate=8000)
    with pytest.raises(InputError, match="cannot load the speech model"):
        SSL(model=str(tmp_path))
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="one of these kinds"):
        SSL(model=str(tmp_path))
    monkeypatch.setitem(sys.modules, "transformers.utils", None)
    with pytest.raises(InputError, match="`ssl` extra"):
        SSL(model=tiny)


def test_a_runs_model_file_names_the_weights_and_holds_none(tmp_path):
    folder = save_tiny_model(tmp_path / "speech_model")
    corpus = "data.speakers=2 data.background_speakers=2 data.takes=3 data.seconds=0.6"
    words = f"run features=ssl steps=lda model=plda {corpus} figures=false decision.false_accept=null"
    places = [
        f"features.model={folder}",
        f"cache_dir={tmp_path / 'cache'}",
        f"hydra.run.dir={tmp_path / 'run'}",
    ]
    assert main([*words.split(), *places]) == 0
    file = tmp_path / "run" / "model.safetensors"
    assert not any("front_ends" in name for name in load_file(file))
    assert len(Recognizer.load(file).gallery.entries) == 2
    shutil.rmtree(folder)
    save_tiny_model(folder, seed=1)
    with pytest.raises(InputError, match="speech_model has changed"):
        Recognizer.load(file)
