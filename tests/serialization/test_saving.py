import argparse
import errno
import functools
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import tracemalloc
from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import tinyreg
from tests.table.rows import LAYOUTS, laid_out
from tinyreg import nn
from tinyreg.serialization import container

FIXTURES = Path(__file__).parents[1] / "fixtures"


def to_bytes(value):
    tinyreg.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def from_bytes(content):
    return tinyreg.load(io.BytesIO(content))


def assert_refused_in_little_memory(reason, content):
    tracemalloc.start()
    try:
        with pytest.raises(RuntimeError, match=reason):
            from_bytes(content)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def through_file(value):
    return from_bytes(to_bytes(value))


def assert_same(a, b):
    assert type(a) is type(b)
    if isinstance(a, tinyreg.Tensor):
        assert a.requires_grad == b.requires_grad
        assert_same(a.detach().numpy(), b.detach().numpy())
    elif isinstance(a, np.ndarray | np.generic):
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    else:
        assert repr(a) == repr(b) if isinstance(a, float) else a == b


def every_kind():
    """What tests/fixtures/version-1.safetensors holds. Neither may ever change."""
    weight = tinyreg.tensor([[1.5, -2.0], [0.25, 8.0]], requires_grad=True)
    return {
        "model": OrderedDict(weight=weight, tied=weight.detach(), count=tinyreg.tensor(3)),
        "plain": [None, True, -(2**70), 0.1, -0.0, float("nan"), float("-inf"), 'é"\\[{', b"\0a"],
        "keys": {1: "one", "1": "text", (2, None): (), 0.5: {}},
        "sets": ({1, 2}, frozenset("a"), Counter([3, 3])),
        "numpy": [np.arange(3, dtype=np.uint32), np.float16(0.5), np.array(["cat", "élan"])],
        "long": [*range(1000)],
        "named": [tinyreg.float64, tinyreg.device("cpu"), weight.shape, Path("runs/a")],
        "args": argparse.Namespace(lr=0.1),
    }


SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
TYPES = st.sampled_from(["bool", "uint8", "int16", "int64", "float16", "float32", "float64"])
ARRAYS = st.builds(laid_out, hnp.arrays(TYPES, SHAPES), st.sampled_from(LAYOUTS))
KEYS = st.integers(0, 2) | st.text('a.0#"\\', max_size=3) | st.just("__metadata__")
STATES = st.recursive(
    st.one_of(
        *(st.none(), st.booleans(), st.integers(), st.floats(), st.text()),
        *(ARRAYS, ARRAYS.map(tinyreg.from_numpy), TYPES.map(np.dtype).flatmap(hnp.from_dtype)),
    ),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


@settings(max_examples=150)
@given(STATES)
def test_round_trip(state):
    assert_same(through_file(state), state)


@pytest.mark.parametrize(
    "value",
    [
        every_kind(),
        [[0.5] * 1000, [2**63] * 1000, [-1, 2**63] * 500, [1, 1.0] * 500, [True] * 1000],
        {"a": {"b": np.ones(1)}, "a.b": np.zeros(1), "\ud800": np.ones(2)},
        [np.array([["a", ""], ["bc", "d"]]).T, np.array("x"), np.array([], str)],
        np.random.RandomState(0).get_state(),
    ],
)
def test_awkward_values(value):
    assert_same(through_file(value), value)


def test_big_endian_arrays_keep_their_values():
    assert through_file(np.arange(3, dtype=">f4")).tolist() == [0, 1, 2]


def test_version_1_still_opens():
    assert_same(tinyreg.load(FIXTURES / "version-1.safetensors"), every_kind())


def test_only_tied_tensors_share_memory():
    x = tinyreg.zeros(2, 2)
    first, tied, turned, equal = through_file([x, x.detach(), x.T, x.clone()])
    first += 1
    assert [t.sum().item() for t in (tied, turned, equal)] == [4, 0, 0]


def test_state_dicts_go_to_pytorch_and_back(tmp_path):
    def tied(N):
        model = N.Sequential(N.Linear(3, 3), N.Linear(3, 3))
        model[1].weight = model[0].weight
        return model

    ours, theirs, path = tied(nn), tied(torch.nn), tmp_path / "model.safetensors"
    tinyreg.save(ours.state_dict(), path)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    safetensors.torch.save_file({k: v * 2 for k, v in theirs.state_dict().items()}, path)
    for name, value in tinyreg.load(path, map_location="cpu", weights_only=True).items():
        assert_array_equal(value.numpy(), 2 * ours.state_dict()[name].numpy())


def test_bfloat16_is_widened():
    content = safetensors.torch.save({"w": torch.tensor([1.5, -3e20]).bfloat16()})
    assert from_bytes(content)["w"].tolist() == torch.tensor([1.5, -3e20]).bfloat16().tolist()


def test_a_header_whose_length_looks_like_a_pickle():
    contents = [to_bytes("x" * length) for length in range(500, 560)]
    assert from_bytes(next(c for c in contents if c.startswith(b"\x80\x02"))).startswith("x")


def test_what_cannot_be_saved_is_located(tmp_path):
    with pytest.raises(TypeError, match=r"Linear at \['net'\]\[0\].*state_dict\(\)"):
        tinyreg.save({"net": [nn.Linear(1, 1)]}, tmp_path / "a.safetensors")
    for value in (len, np.array([None]), np.ma.array([1]), 1j):
        with pytest.raises(TypeError, match="cannot save"):
            tinyreg.save(value, tmp_path / "a.safetensors")
    assert not os.listdir(tmp_path)


def test_every_cut_and_flipped_bit_is_noticed(tmp_path):
    state = {"w": tinyreg.tensor([1.0, 2.0]), "more": (np.ones((1, 2), np.int32), 0.25)}
    content, path = to_bytes(state), tmp_path / "run.pt"
    harmless = range(start := content.index(b'"format"'), start + len('"format":"pt"'))
    for position in range(len(content)):
        path.write_bytes(content[:position])
        with pytest.raises(RuntimeError, match=r"run\.pt"):
            tinyreg.load(path)
        for bit in range(8) if position not in harmless else ():
            flipped = bytearray(content)
            flipped[position] ^= 1 << bit
            with pytest.raises(RuntimeError, match="cannot load"):
                from_bytes(flipped)


@settings(max_examples=100)
@given(STATES, st.floats(0, 1), st.integers(0, 9), st.binary(max_size=9))
def test_a_damaged_file_raises_or_is_right(state, where, removed, inserted):
    content = to_bytes(state)
    position = int(where * len(content))
    try:
        loaded = from_bytes(content[:position] + inserted + content[position + removed :])
    except RuntimeError as error:
        assert "cannot load" in str(error)
    else:
        assert_same(loaded, state)


def with_tree(text, version="1"):
    metadata = {"tree": text, "version": version, "crc32": container.checksum(text, {})}
    return safetensors.numpy.save({}, {f"tinyreg.{key}": value for key, value in metadata.items()})


def with_header(header):
    return len(header).to_bytes(8, "little") + header


def with_arrays(*layouts):
    """Eight bytes of data, under a header that gives each array this shape and these offsets."""
    header = {
        str(name): {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        for name, (shape, *offsets) in enumerate(layouts)
    }
    return with_header(json.dumps(header).encode()) + bytes(8)


@pytest.mark.parametrize("opener", [open, functools.partial(open, buffering=0), gzip.open])
def test_any_binary_file_is_read_from_where_it_stands(opener, tmp_path):
    with opener(tmp_path / "file", "wb") as file:
        file.write(b"before")
        tinyreg.save(state := [np.arange(3), np.empty((0, 2)), np.ones(5, bool)], file)
    with opener(tmp_path / "file", "rb") as file:
        file.read(6)
        assert_same(tinyreg.load(file), state)


@pytest.mark.parametrize(
    ("reason", "content"),
    [
        ("limit", (container.MAX_HEADER_BYTES + 1).to_bytes(8, "little") + b"{"),
        ("limit", with_header(b'{"a":' + b"[" * 200_000)),
        ("limit", with_tree("[" * 200_000 + "]" * 200_000)),
        ("limit", with_tree("[" * 102 + "]" * 102)),
        ("cut short", with_arrays(([2**50], 0, 2**52))),
        ("damaged", with_arrays(([2], 0, 8), ([2], 0, 8))),
        ("damaged", with_arrays(([1], 4, 8))),
        ("damaged", with_arrays(([3], -4, 8))),
        ("damaged", with_arrays(([-1], 0, 8))),
        ("damaged", with_arrays(([3], 0, 8))),
        ("damaged", with_arrays(([2**70, 0], 0, 8))),
        ("damaged", with_arrays(([2], 0, 8.0))),
        ("version 2.*upgrade", with_tree("0", version="2")),
        ("damaged", with_tree('{"eval":"1"}')),
        ("damaged", with_tree('{"dict":[[],1]}')),
        ("damaged", with_tree("0") + b"\0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_take_little_memory(reason, content):
    assert_refused_in_little_memory(reason, content)


def test_save_writes_nothing_that_load_would_refuse(monkeypatch):
    value = tinyreg.ones(1)
    for _ in range(container.MAX_DEPTH):
        value = {"in": value}
    assert_same(through_file(value), value)
    with pytest.raises(ValueError, match="100 deep"):
        to_bytes([value])
    wide = to_bytes([[]] * 10)
    monkeypatch.setattr(container, "MAX_BRACKETS", 10)
    with pytest.raises(RuntimeError, match="containers"):
        from_bytes(wide)
    with pytest.raises(ValueError, match="containers"):
        to_bytes([[]] * 10)
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 1000)
    for length in (950, 2000):
        with pytest.raises(ValueError, match="limit"):
            to_bytes("x" * length)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        assert tinyreg.load(tmp_path / "a") == "old"  # what a killed process would leave
        raise failure

    tinyreg.save("old", tmp_path / "a")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        tinyreg.save("new", tmp_path / "a")
    assert (os.listdir(tmp_path), tinyreg.load(tmp_path / "a")) == (["a"], "old")


def run_limited(code, *paths):
    """Run Python that may call `limit`, which would harm this process."""
    prelude = """
import os, resource, signal, sys, time, tinyreg
def limit(name, value):
    resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))
"""
    command = [sys.executable, "-c", prelude + code, *paths]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


@on_linux
@pytest.mark.parametrize("killed", [False, True], ids=["out of space", "killed"])
def test_a_save_that_ends_midway_leaves_the_old_file(tmp_path, killed):
    tinyreg.save("old", path := tmp_path / "run.pt")
    # At the limit, a write fails. With SIGXFSZ at its default, the process dies there instead.
    code = f"""
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
limit("CORE", 0)
limit("FSIZE", 1 << 20)
tinyreg.save("x" * (2 << 20), sys.argv[1])
"""
    done = run_limited(code, path)
    drafts = [file.stat().st_size for file in tmp_path.iterdir() if file != path]
    if killed:
        assert (done.returncode, drafts) == (-signal.SIGXFSZ, [1 << 20])
    else:
        assert f"[Errno {errno.EFBIG}]" in done.stderr and str(path) in done.stderr
        assert not drafts
    assert tinyreg.load(path) == "old"


@on_linux
def test_files_past_the_real_limits_are_refused_under_caps(tmp_path):
    size = container.MAX_HEADER_BYTES
    contents = {
        "long": with_header(b'{"a":"' + b"x" * size + b'"}'),
        "deep": with_header(b'{"a":' + b"[" * container.MAX_BRACKETS),
        "wide": with_header(b'{"a":[' + b"[]," * (size // 3 - 9) + b"0]}"),
        "wide-tree": with_tree("[" + "[]," * (size // 3 - 99) + "0]"),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    # Parsed, a wide one would take over 700 MB.
    code = """
pages = int(open("/proc/self/statm").read().split()[0])
limit("AS", pages * resource.getpagesize() + (400 << 20))
limit("CPU", int(time.process_time()) + 20)
for path in sys.argv[1:]:
    try:
        tinyreg.load(path)
    except RuntimeError as error:
        print(error)
"""
    done = run_limited(code, *(tmp_path / name for name in contents))
    assert done.returncode == 0, done.stderr
    for name, line in zip(contents, done.stdout.splitlines(), strict=True):
        assert name in line and "over the limit" in line


def test_saving_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "a", tmp_path / "latest"
    tinyreg.save(1, target)
    target.chmod(0o600)
    link.symlink_to(target)
    tinyreg.save(2, str(link))
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert tinyreg.load(target) == 2
    with pytest.raises(FileNotFoundError, match="missing/b"):
        tinyreg.save(1, tmp_path / "missing" / "b")
