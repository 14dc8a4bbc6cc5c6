import hashlib
import io
import os
import runpy
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import soundfile
import torch
from torch.nn.utils.rnn import pad_sequence
from torchaudio.compliance import kaldi

from spkrec import weights
from spkrec.cli import main
from spkrec.data.synthetic import load_synthetic
from spkrec.errors import InputError
from spkrec.features import Fbank
from spkrec.networks import embed, pretrained_campplus
from spkrec.networks.published import CAMPPLUS
from spkrec.steps import pretrained


def checkpoint(content):
    file = io.BytesIO()
    torch.save(content, file)
    return file.getvalue()


CONTENT = checkpoint({"weight": torch.arange(3.0)})
TINY = weights.Weights("someone/tiny", "v1", "tiny.pt", hashlib.sha256(CONTENT).hexdigest())


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(CONTENT)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.status = [], 200
        monkeypatch.setattr(weights, "HUB", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SPKREC_MODELS", str(tmp_path / "models"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_weights_are_downloaded_once(hub, tmp_path):
    for _ in range(2):
        assert TINY.load()["weight"].tolist() == [0, 1, 2]
    assert hub.requests == ["/api/v1/models/someone/tiny/repo?Revision=v1&FilePath=tiny.pt"]
    assert list((tmp_path / "models").iterdir()) == [tmp_path / "models/tiny.pt"]


@pytest.mark.parametrize(("status", "sha256"), [(503, TINY.sha256), (200, "0" * 64)])
def test_a_failed_download_leaves_nothing_and_says_which_file_to_put_where(hub, tmp_path, status, sha256):
    hub.status = status
    with pytest.raises(InputError) as error:
        replace(TINY, sha256=sha256).load()
    assert TINY.url in str(error.value) and str(tmp_path / "models/tiny.pt") in str(error.value)
    assert not list((tmp_path / "models").iterdir())


def test_another_file_of_that_name_is_refused_and_kept(hub):
    path = TINY.fetch()
    path.write_bytes(b"mine")
    with pytest.raises(InputError, match="is not the published file"):
        TINY.load()
    assert path.read_bytes() == b"mine"


def test_loading_runs_no_code(hub, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = checkpoint(MakesAFolder())
    TINY.fetch().write_bytes(content)
    with pytest.raises(Exception, match="Weights only load failed"):
        replace(TINY, sha256=hashlib.sha256(content).hexdigest()).load()
    assert not (tmp_path / "made").exists()


@torch.no_grad()
def test_campplus_gives_the_references_embeddings(senko, corpora):
    reference = runpy.run_path(senko / "camplusplus.py")["CAMPPlus"](80, 192).eval()
    reference.load_state_dict(CAMPPLUS.load())
    del reference.xvector.dense.nonlinear.relu  # senko's addition: the authors' network ends before it
    paths = sorted((corpora / "librispeech/background").glob("*.flac"))[:3]
    waveforms = [
        torch.from_numpy(soundfile.read(path, samples, dtype="float32")[0])
        for path, samples in zip(paths, [75_000, 9_000, 33_000], strict=True)
    ]
    bands = [kaldi.fbank(waveform[None], num_mel_bins=80) for waveform in waveforms]
    expected = torch.cat([reference((frames - frames.mean(0))[None]) for frames in bands])
    lengths = torch.tensor([len(waveform) for waveform in waveforms])
    ours = embed(pretrained_campplus(), *Fbank(level_db=None)(pad_sequence(waveforms, True), lengths))
    assert torch.cosine_similarity(ours, expected).min() > 0.99999


def enroll(model, takes):
    pretrained._network.cache_clear()
    return main(
        ["enroll", str(model), *map(str, takes), "--speaker", "ann", "--experiment", "speaker_pretrained"]
    )


def test_enrolling_without_the_hub_says_which_file_to_put_where(hub, tmp_path, capsys):
    hub.status = 503
    take = load_synthetic(
        tmp_path, seed=0, speakers=2, background_speakers=0, takes=2, seconds=3.0
    ).recordings[0]
    assert enroll(tmp_path / "ann.safetensors", [take.source]) != 0
    assert f"save it as {tmp_path / 'models' / CAMPPLUS.file}" in capsys.readouterr().err
    assert not (tmp_path / "ann.safetensors").exists()


def test_one_person_enrols_into_a_file_that_only_names_the_weights(senko, corpora, tmp_path):
    own, other = (
        sorted((corpora / "librispeech/dev-clean" / name).glob("*/*.flac")) for name in ("1272", "174")
    )
    model = tmp_path / "ann.safetensors"
    assert enroll(model, own[-4:-1]) == 0
    assert model.stat().st_size < 1e6 and CAMPPLUS.sha256.encode() in model.read_bytes()
    assert [main(["verify", str(model), str(take), "--speaker", "ann"]) for take in (own[-1], other[0])] == [
        0,
        1,
    ]
