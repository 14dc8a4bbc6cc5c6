"""Cache entries are whole or absent, and atomic writes keep a file's mode."""

import functools
import pickle
import stat
import threading

import pytest
import torch

from spkrec.data.cache import Cache
from spkrec.files import atomic


def entry():
    values = torch.randn(50, 40, generator=torch.Generator().manual_seed(0))
    return {
        "values": values,
        "same memory": values,
        "transposed": values.T,
        "column": values[:1, 3],
        "mask": values > 0,
        "half": values.bfloat16(),
        "scalar": torch.tensor(3),
        "empty": torch.zeros(0, 4),
    }


def test_an_entry_comes_back_as_written(tmp_path):
    cache = Cache(tmp_path / "new")
    assert cache.read("parts", "a") is None
    cache.write("parts", "a", entry(), {"name": "صوت", "steps": [1, 2.5]})
    tensors, facts = cache.read("parts", "a")
    assert facts == {"name": "صوت", "steps": [1, 2.5]}
    torch.testing.assert_close(tensors, entry(), rtol=0, atol=0)
    later = pickle.loads(pickle.dumps(functools.partial(cache.reread, "parts", "a")))
    torch.testing.assert_close(later(), entry(), rtol=0, atol=0)
    assert cache.read("features", "a") is None
    cache.remove("parts", "a")
    assert cache.read("parts", "a") is None
    cache.write("parts", "facts alone", {}, [1])
    assert cache.read("parts", "facts alone") == ({}, [1])


def test_an_entry_that_is_cut_or_partly_zeroed_is_absent(tmp_path):
    cache = Cache(tmp_path)
    cache.write("features", "a", entry(), "facts")
    path = cache.path("features", "a")
    whole = path.read_bytes()
    for start in range(0, len(whole) - 64, 211):
        for damaged in (whole[:start], whole[:start] + bytes(64) + whole[start + 64 :]):
            path.write_bytes(damaged)
            assert cache.read("features", "a") is None, start
    path.write_bytes(whole.replace(b'\\"facts\\"', b'\\"fakes\\"'))
    assert cache.read("features", "a") is None


def test_a_lock_makes_others_wait(tmp_path):
    cache, seen = Cache(tmp_path), []

    def follow():
        with cache.lock("parts", "a"):
            seen.append(cache.read("parts", "a"))

    with cache.lock("parts", "a"):
        follower = threading.Thread(target=follow)
        follower.start()
        follower.join(0.1)
        cache.write("parts", "a", {}, "done")
    follower.join()
    assert seen == [({}, "done")]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("wanted", [0o600, 0o400, 0o640, 0o666])
@pytest.mark.parametrize("export", [False, True])
def test_a_file_is_never_open_to_more_people_than_its_model(tmp_path, wanted, export):
    model = tmp_path / "model"
    model.write_text("old")
    model.chmod(wanted)
    target = tmp_path / "export" if export else model
    with atomic(target, durable=True, like=model if export else None) as temporary:
        assert mode(temporary) & 0o077 & ~wanted == 0
        assert mode(temporary) & stat.S_IWUSR
        temporary.write_text("new")
    assert (mode(target), target.read_text()) == (wanted, "new")


def test_a_new_file_has_the_usual_mode_and_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "plain").write_text("")
    with atomic(tmp_path / "new") as temporary:
        temporary.write_text("")
    with pytest.raises(ZeroDivisionError), atomic(tmp_path / "failed") as temporary:
        temporary.write_text(str(1 / 0))
    assert mode(tmp_path / "new") == mode(tmp_path / "plain")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "plain"]
