"""Compiled kernels on disk: damaged files, and which sources a file's key covers."""

import numba
import numpy as np
import pytest

from tinyreg.jit import cache
from tinyreg.jit.compiler import Kernel, Out


def write_seven(out: Out) -> None:
    out[0] = 7


def compiles(dtype=np.float64):
    """Run the kernel as a new process would, and say whether it had to be compiled."""
    kernel, out = Kernel(write_seven), np.zeros(1, dtype)
    kernel(out)
    assert out[0] == 7
    return bool(kernel.stats.cache_misses)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiles() and not compiles()
    [file] = [path for path in tmp_path.rglob("*") if path.is_file()]
    return file


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


DAMAGE = {
    "empty": lambda old: b"",
    "truncated": lambda old: old[: len(old) // 2],
    "all zeros": lambda old: bytes(len(old)),
    "zeros inside": lambda old: old[:1000] + bytes(1000) + old[2000:],
    "first bit": lambda old: flipped(old, 0),
    "middle bit": lambda old: flipped(old, len(old) // 2),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_mended(file, damage):
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert compiles() and not compiles()


def test_the_file_of_another_signature_is_not_loaded(file):
    assert compiles(np.int8)
    [other] = set(file.parent.iterdir()) - {file}
    other.replace(file)
    assert compiles() and not compiles()


def test_a_file_that_can_be_neither_read_nor_replaced_only_costs_time(file):
    file.unlink()
    file.mkdir()
    assert compiles() and list(file.parent.iterdir()) == [file]


SOURCES = {
    "kernels/layers/top.py": "from tinyreg.jit.simd import a\nfrom tinyreg.kernels import (\n b\n)",
    "jit/simd.py": "from tinyreg.kernels.tensor.deep import c",
    "kernels/tensor/deep.py": "from tinyreg.jit.simd import a",  # a cycle
    "kernels/__init__.py": "",
    "kernels/b.py": "",
    "kernels/layers/simd.py": "",  # the only one that is not imported
}


@pytest.mark.parametrize("edited", SOURCES)
def test_the_key_follows_imports_into_any_folder(edited, tmp_path, monkeypatch):
    def digest(package, edited):
        for name, source in SOURCES.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_text(source + "\n# edited" * (name == edited))
        monkeypatch.setattr(cache, "_PACKAGE", package)
        return cache.source_digest(package / "kernels/layers/top.py")

    changed = digest(tmp_path / "old", None) != digest(tmp_path / "new", edited)
    assert changed == (edited != "kernels/layers/simd.py")
