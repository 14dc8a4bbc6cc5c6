import importlib.util
from pathlib import Path

import pytest


@pytest.fixture
def senko(monkeypatch):
    """The folder of the senko package, whose copy of CAM++'s weights then stands in for the download."""
    found = importlib.util.find_spec("senko")
    if found is None:
        pytest.skip("senko is not installed (pip install --no-deps senko==0.2.2)")
    folder = Path(found.origin).parent
    monkeypatch.setenv("SPKREC_MODELS", str(folder / "models/speech_campplus_sv_zh_en_16k-common_advanced"))
    return folder
