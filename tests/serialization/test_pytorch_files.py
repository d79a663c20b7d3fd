import argparse
import io
import os
import pickle
import zipfile
from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyreg
from tests.serialization.test_saving import (
    FIXTURES,
    STATES,
    assert_refused_in_little_memory,
    assert_same,
    every_kind,
    from_bytes,
)
from tinyreg import nn, optim, serialization
from tinyreg.serialization import container

both_layouts = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "older"])
Point = namedtuple("Point", "x y")


class Settings:
    def __init__(self, rate):
        self.rate = rate


def ours(value):
    buffer = io.BytesIO()
    buffer.name = "run.pt"
    tinyreg.save(value, buffer)
    return buffer.getvalue()


def theirs(value, zipped=True, **options):
    torch.save(value, buffer := io.BytesIO(), _use_new_zipfile_serialization=zipped, **options)
    return buffer.getvalue()


def records_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zip_of(records, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in records.items():
            archive.writestr(f"archive/{name}", data)
    return buffer.getvalue()


def network(N):
    model = N.Sequential(N.Linear(3, 3), N.BatchNorm1d(3), N.Tanh(), N.Linear(3, 3))
    model[3].weight = model[0].weight
    return model


@settings(max_examples=100)
@given(STATES)
def test_round_trip(state):
    assert_same(from_bytes(ours(state)), state)


@pytest.mark.parametrize("weights_only", [None, False])
def test_all_that_safetensors_holds_loads_too(weights_only):
    more = [np.array([["a", ""], ["bc", "d"]]).T, np.array([], str), b"", "\ud800", np.str_("")]
    value = [every_kind(), more, np.random.RandomState(0).get_state()]
    assert_same(tinyreg.load(io.BytesIO(ours(value)), weights_only=weights_only), value)


def test_the_first_file_in_this_format_still_opens():
    assert_same(tinyreg.load(FIXTURES / "pytorch-format-1.pt"), every_kind())


def test_subclasses_load_as_their_bases_unless_code_may_run():
    marked = tinyreg.ones(1)
    marked.note = Settings(1)
    content = ours([Point(1, 2), defaultdict(list, a=[1]), marked])
    assert_same(from_bytes(content), [(1, 2), {"a": [1]}, tinyreg.ones(1)])
    point, lists, tensor = tinyreg.load(io.BytesIO(content), weights_only=False)
    assert (point.y, lists["b"], tensor.note.rate) == (2, [], 1)
    assert_same(from_bytes(ours(defaultdict(lambda: 0, a=1))), {"a": 1})


@both_layouts
@pytest.mark.parametrize("protocol", [2, 5])
def test_what_pytorch_wrote(zipped, protocol):
    x = torch.arange(12.0).view(3, 4)
    tensors = [x, x.T, x[1:, ::2], x[2, 3], x[:0], x[0].expand(2, 4), torch.nn.Parameter(x)]
    tensors += [x.to(kind) for kind in (torch.half, torch.int8, torch.long, torch.bool)]
    tensors += [x.clone().requires_grad_(), torch.empty(0, 2)]
    plain = [{1}, b"\xff", 1j, np.eye(2, 3).T, np.float32(2), argparse.Namespace(a=None)]
    value = tensors, plain, (x / 7).bfloat16(), [x.shape, x.dtype, torch.device("cuda", 1)]
    loaded = from_bytes(theirs(value, zipped, pickle_protocol=protocol))
    for found, expected in zip(loaded[0], tensors, strict=True):
        assert_same(found.detach().numpy(), expected.detach().numpy())
        assert found.requires_grad == expected.requires_grad
        assert type(found).__name__ == type(expected).__name__
    assert_same(loaded[1], plain)
    assert_same(loaded[2].numpy(), value[2].float().numpy())
    assert repr(loaded[3]) == repr(value[3])
    loaded[0][0].add_(100)
    assert [view.min().item() for view in loaded[0][1:4]] == [100, 104, 111]


@both_layouts
def test_training_continues_in_both_directions(zipped, tmp_path):
    def parts(T, O):  # noqa: E741
        optimizer = O.Adam((model := network(T.nn)).parameters(), 0.1, eps=1e-2)
        return model, optimizer, O.lr_scheduler.MultiStepLR(optimizer, [1, 2])

    def step(T, model, optimizer, scheduler):
        optimizer.zero_grad()
        model(T.arange(12.0).view(4, 3).sin()).square().sum().backward()
        optimizer.step()
        scheduler.step()

    def restored(parts, states):
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        return parts

    step(torch, *(reference := parts(torch, torch.optim)))
    states = from_bytes(theirs([part.state_dict() for part in reference], zipped))
    assert states[0]._metadata["1"] == {"version": 2}
    step(tinyreg, *(here := restored(parts(tinyreg, optim), states)))
    tinyreg.save([part.state_dict() for part in here], tmp_path / "run.pt")
    states = torch.load(tmp_path / "run.pt", mmap=zipped)
    assert states[0]["0.weight"].data_ptr() == states[0]["3.weight"].data_ptr()
    step(torch, *(back := restored(parts(torch, torch.optim), states)))
    for _ in range(2):
        step(torch, *reference)
    torch.testing.assert_close(back[0].state_dict(), reference[0].state_dict())


def test_pytorch_reads_our_values_by_default():
    def value(T):
        x = T.arange(6.0).view(2, 3)
        tensors = [x.T, x[0, 1], x[:0], x > 1, x.long(), x[0].expand(2, 3), T.nn.Parameter(x)]
        return [*tensors, T.nn.Buffer(x), x.shape, x.dtype, x.device, {1}, b"a"]

    assert repr(torch.load(io.BytesIO(ours(value(tinyreg))))) == repr(value(torch))


def test_files_from_a_gpu_and_from_a_big_endian_machine():
    records = records_of(theirs(torch.tensor([1.5, -2.0])))
    records["data.pkl"] = records["data.pkl"].replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:0")
    assert b"cuda" in records["data.pkl"]
    records |= {"byteorder": b"big", "data/0": np.array([1.5, -2], ">f4").tobytes()}
    assert from_bytes(zip_of(records)).tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("name", "zipped"),
    [
        *((name, True) for name in ("a.pt", "a.PTH", "a.pth.tar", "a.ckpt", "a.pkl", "a.pt.tmp")),
        *((name, False) for name in ("a", "pt", "a.0.5", "a.safetensors", "a.pt.safetensors")),
    ],
)
def test_the_name_chooses_the_format_and_the_content_tells_it(tmp_path, name, zipped):
    tinyreg.save([1], tmp_path / name)
    assert zipfile.is_zipfile(tmp_path / name) == zipped
    for other in ("b.pt", "b.safetensors"):
        (tmp_path / other).write_bytes((tmp_path / name).read_bytes())
        assert tinyreg.load(tmp_path / other) == [1]


def test_checkpoints_keep_their_format(tmp_path):
    data = tinyreg.randn(8, 3), tinyreg.randn(8, 3)
    model = nn.Linear(3, 3)
    options = {"loss": nn.MSELoss(), "optimizer": optim.SGD(model.parameters(), 0.1), "epochs": 1}
    tinyreg.fit(model, data, **options, checkpoint=tmp_path / "run.pt")
    assert b"tinyreg.tree" in (tmp_path / "run.pt").read_bytes()


@pytest.mark.parametrize("name", ["model.pt", "model"])
def test_a_whole_module(tmp_path, name):
    model, x = network(nn).eval(), tinyreg.randn(4, 3)
    model[0].bias.requires_grad_(False)
    tinyreg.save([model, optim.SGD(model.parameters(), 0.1)], tmp_path / name)
    with pytest.raises(RuntimeError, match=r"Sequential.*weights_only=False"):
        tinyreg.load(tmp_path / name)
    twin, optimizer = tinyreg.load(tmp_path / name, weights_only=False)
    assert tinyreg.equal(twin(x), model(x)) and not twin[0].bias.requires_grad
    assert twin[0].weight is twin[3].weight is optimizer.param_groups[0]["params"][0]


@both_layouts
def test_no_code_runs_by_default(tmp_path, zipped):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "marker"),)

    content = theirs([Marker()], zipped)
    with pytest.raises(RuntimeError, match=r"mkdir.*weights_only"):
        from_bytes(content)
    assert not os.listdir(tmp_path)
    tinyreg.load(io.BytesIO(content), weights_only=False)
    assert os.listdir(tmp_path) == ["marker"]


def test_safe_globals():
    content = theirs(Settings(0.5))
    with serialization.safe_globals([Settings]):
        assert from_bytes(content).rate == 0.5
    with pytest.raises(RuntimeError, match="weights_only"):
        from_bytes(content)


def test_safe_globals_knows_the_names_of_protocol_2():
    with serialization.safe_globals([defaultdict, int, range]):
        counts, steps = from_bytes(theirs([defaultdict(int, a=2), range(3)]))
    assert (counts["a"], counts["b"], steps) == (2, 0, range(3))


def test_a_script_can_catch_a_refusal_as_it_does_pytorchs():
    for library in (torch, tinyreg):
        with pytest.raises(pickle.UnpicklingError, match="weights_only"):
            library.load(io.BytesIO(theirs(Settings(0.5))))


def with_pickle(instructions):
    return zip_of({"data.pkl": b"\x80\x02" + instructions + b"."})


def with_view(count=2, offset=0, shape=(2,), strides=(1,)):
    """A file of two floats, whose pickle describes them in this way."""

    def plain(*values):
        return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)

    storage = b"(" + plain("storage") + b"ctorch\nFloatStorage\n" + plain("0", "cpu", count) + b"tQ"
    call = b"ctorch._utils\n_rebuild_tensor\n(" + storage + plain(offset, shape, strides) + b"tR."
    return zip_of({"data.pkl": call, "data/0": bytes(8)})


DOUBLED = b")" + b"q\0h\0\x86" * 60  # a tuple that holds the one before it twice
REFUSED = [
    ("larger than it", with_view(count=2**40)),
    ("wrong size", with_view(count=3)),
    ("outside", with_view(offset=1)),
    ("outside", with_view(strides=(2**40,))),
    ("out of range", with_view(offset=1, strides=(-1,))),
    ("limit", with_view(shape=(2**20, 2**20), strides=(0, 0))),
    ("compressed", zip_of({"data.pkl": bytes(1 << 20)}, zipfile.ZIP_DEFLATED)),
    ("nesting", with_pickle(b"]" * 20_000 + b"a" * 19_999)),
    ("nesting", with_pickle(b"})" + b"\x85" * 20_000 + b"Ns")),
    ("nesting", with_pickle(b"]q\0h\0a")),
    ("containers", with_pickle(DOUBLED)),
    ("containers", with_pickle(b"}" + DOUBLED + b"Ns")),
    ("containers", with_pickle(b"c__builtin__\nset\n]" + DOUBLED + b"a\x85R")),
    ("damaged", with_pickle(b"c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R")),
    ("damaged", with_pickle(b"\x8e" + (2**40).to_bytes(8, "little"))),
    ("damaged", with_pickle(b"Nr\xff\xff\xff\x7fN")),
    ("damaged", with_pickle(b"cargparse\nNamespace\n)\x81})Nsb")),
    ("weights_only", theirs(np.array([None]))),
    ("kind of tensor", theirs(torch.ones(1, dtype=torch.complex64))),
    ("did not write", pickle.dumps({"a": 1})),
]


@pytest.mark.parametrize(("reason", "content"), REFUSED, ids=[reason for reason, _ in REFUSED])
def test_refusals_take_little_memory(reason, content):
    assert from_bytes(with_view()).tolist() == [0, 0]
    assert_refused_in_little_memory(reason, content)


def test_the_limits_hold_in_both_directions(monkeypatch):
    value = tinyreg.ones(1)
    for _ in range(container.MAX_DEPTH):
        value = OrderedDict(inner=value)
    assert_same(from_bytes(ours(value)), value)
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 1000)
    bulk = [np.full(5000, -1), [0.5] * 5500]
    assert_same(from_bytes(ours(bulk)), bulk)
    with pytest.raises(RuntimeError, match="limit"):
        from_bytes(theirs("x" * 2000))
    with pytest.raises(ValueError, match="limit"):
        ours("x" * 2000)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="100"):
        ours([value])


SAMPLE = {"model": network(torch.nn).state_dict(), "more": [np.eye(2), {1}, (0.5, "a", b"b")]}
DAMAGE = st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 1, 1, 4, 10**6]), st.binary(max_size=2))


def damaged(content, damage):
    for where, removed, inserted in damage:
        position = int(where * len(content))
        content = content[:position] + inserted + content[position + removed :]
    return content


def load_or_none(content):
    buffer = io.BytesIO(content)
    buffer.name = "run.pt"
    try:
        return [tinyreg.load(buffer)]
    except RuntimeError as error:
        assert str(error).startswith("cannot load run.pt: it")
        return None


@settings(max_examples=150)
@given(STATES, DAMAGE)
def test_a_damaged_archive_raises_or_is_right(state, damage):
    if loaded := load_or_none(damaged(ours(state), [damage])):
        assert_same(loaded[0], state)


@settings(max_examples=300)
@given(st.booleans(), st.lists(DAMAGE, min_size=1, max_size=3))
def test_damage_that_no_checksum_covers_gives_an_error_or_a_usable_value(zipped, damage):
    if zipped:
        records = records_of(theirs(SAMPLE))
        content = zip_of(records | {"data.pkl": damaged(records["data.pkl"], damage)})
    else:
        content = damaged(theirs(SAMPLE, zipped), damage)
    if loaded := load_or_none(content):
        assert len(from_bytes(ours(loaded))) == 1
