"""`torch-parity cache` and `torch-parity doctor`."""

import pytest

from parity.cli import main
from parity.compiler.cache import Cache


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARITY_CACHE_DIR", str(tmp_path))


def test_cache_shows_and_clears(tmp_path, capsys):
    cache = Cache.from_environment()
    cache.prepare()
    (tmp_path / "object").write_bytes(bytes(2 << 20))
    with cache.locked():
        cache.publish("key", tmp_path / "object", {})
    assert main(["cache"]) == main(["cache", "--clear"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"{tmp_path}: 1 build products, 2 MB of at most 4096 MB",
        f"{tmp_path}: 0 build products, 0 MB of at most 4096 MB",
    ]


@pytest.mark.parametrize(
    ("compiler", "status", "finding"),
    [
        ("c++", 0, "builds C++20"),
        ("no-such-c++", 1, "apt install g++"),
        ("c++ -nostdinc++", 1, "cannot build"),
    ],
)
def test_doctor(monkeypatch, capsys, compiler, status, finding):
    monkeypatch.setenv("CXX", compiler)
    assert main(["doctor"]) == status
    assert finding in capsys.readouterr().out
