"""Convolution, pooling and resampling at sizes that cross the kernels' blocks, and their errors."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.table import rows
from tinyreg import nn, tape
from tinyreg.nn import functional as F

MORE = settings(max_examples=max(40, settings().max_examples))


def outcome(T, call, arrays):
    inputs = rows.leaves(T, arrays)
    results = rows.with_gradients(T, rows.flat(call(T.nn.functional, *inputs)), inputs)
    return [result.detach().numpy() for result in results]


def assert_as_in_pytorch(call, *inputs, dtype=np.float32):
    """The same values and gradients, or the same refusal. An input is an array or a shape."""
    random = np.random.default_rng(0)
    arrays = [random.normal(size=x).astype(dtype) if type(x) is tuple else x for x in inputs]
    try:
        expected = outcome(torch, call, arrays)
    except RuntimeError:
        with pytest.raises(RuntimeError):
            outcome(tinyreg, call, arrays)
        return
    for ours, theirs in zip(outcome(tinyreg, call, arrays), expected, strict=True):
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        assert_allclose(
            ours, theirs, 0, scale * (2e-5 if dtype == np.float32 else 1e-12), strict=True
        )


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@MORE
@given(
    batch=st.sampled_from([1, 3, 19]),
    sides=st.tuples(*[st.sampled_from([1, 1, 3, 16, 35, 70])] * 2),
    groups=st.sampled_from([1, 1, 2, 19]),
    size=pairs(1, 19),
    kernel=pairs(1, 4),
    options=st.fixed_dictionaries(
        {"stride": pairs(1, 3), "padding": pairs(0, 2), "dilation": pairs(1, 2)}
    ),
    transposed=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_convolution(batch, sides, groups, size, kernel, options, transposed, dtype):
    inputs, outputs = (1, 1) if groups == 19 else sides
    weight = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    name = "conv_transpose2d" if transposed else "conv2d"
    shapes = ((batch, groups * inputs, *size), (*weight, *kernel), (groups * outputs,))
    assert_as_in_pytorch(
        lambda F, *args: getattr(F, name)(*args, groups=groups, **options), *shapes, dtype=dtype
    )


@MORE
@given(
    size=pairs(1, 12), kernel=pairs(1, 4), stride=pairs(1, 3), padding=pairs(0, 1), data=st.data()
)
def test_pooling_with_ties_nan_and_infinities(size, kernel, stride, padding, data):
    ceil_mode, include = data.draw(st.booleans()), data.draw(st.booleans())
    values = np.array([-np.inf, -1, -1, 0, 0, 0, 2, 2, np.nan], np.float32)
    x = np.random.default_rng(0).choice(values, (3, 7, *size))
    window = (kernel, stride, padding)
    assert_as_in_pytorch(lambda F, x: F.max_pool2d(x, *window, 1, ceil_mode, True), x)
    assert_as_in_pytorch(lambda F, x: F.avg_pool2d(x, *window, ceil_mode, include), x.shape)
    assert_as_in_pytorch(lambda F, x: F.adaptive_max_pool2d(x, kernel, True), x)
    assert_as_in_pytorch(lambda F, x: F.adaptive_avg_pool2d(x, kernel), x.shape)


@MORE
@given(
    size=pairs(1, 14),
    mode=st.sampled_from(["nearest", "nearest-exact", "bilinear", "bicubic", "area"]),
    target=st.fixed_dictionaries({"size": pairs(1, 30)})
    | st.fixed_dictionaries(
        {
            "scale_factor": st.sampled_from([0.5, 0.7, 1.05, 1.5, 2, 2.3]),
            "recompute_scale_factor": st.booleans(),
        }
    ),
    corners=st.booleans(),
)
def test_interpolation(size, mode, target, corners):
    options = {"mode": mode, "align_corners": corners if mode.startswith("bi") else None, **target}
    assert_as_in_pytorch(lambda F, x: F.interpolate(x, **options), (2, 9, *size))


@MORE
@given(
    size=pairs(1, 8),
    amounts=st.tuples(*[st.integers(-1, 4)] * 4),
    mode=st.sampled_from(["constant", "reflect", "replicate", "circular"]),
)
def test_padding(size, amounts, mode):
    assume(min(amounts) >= 0 or min(size) > max(amounts) + 2)  # or PyTorch may read stray memory
    assert_as_in_pytorch(lambda F, x: F.pad(x, amounts, mode), (2, 3, *size))


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize("padding", [0, (1, 4), 3, "same"])
def test_convolution_with_few_filters(padding):
    shapes = ((3, 12, 7, 9), (3, 12, 2, 3), (3,))
    assert_as_in_pytorch(lambda F, *args: F.conv2d(*args, 1, padding, (1, 2)), *shapes)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_grid_sample_on_and_beyond_the_border(mode, padding, corners):
    places = [-2.3, -1, -0.75, -0.1, 0.6, 0.75, 1, 1.4]  # ±0.75 are the outer pixels' centres
    grid = np.stack(np.meshgrid(places, places), -1).reshape(2, 4, 8, 2)
    assert_as_in_pytorch(
        lambda F, *args: F.grid_sample(*args, mode, padding, corners),
        (2, 3, 4, 4),
        grid,
        dtype=np.float64,
    )


def test_grid_sample_over_several_chunks_of_positions():
    shapes = (2, 3, 5, 7), (2, 13, 21, 2)
    assert_as_in_pytorch(lambda F, *args: F.grid_sample(*args, align_corners=False), *shapes)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_stays_in_bounds_at_any_position(padding):
    grid = tinyreg.tensor([np.nan, np.inf, -np.inf, 1e30, -1e30, 0]).view(1, 1, 6, 1)
    out = F.grid_sample(tinyreg.ones(1, 1, 2, 2), grid.repeat(1, 1, 1, 2), padding_mode=padding)
    expected = [np.nan, np.nan, np.nan, 0, 0, 1] if padding == "zeros" else 1
    assert_array_equal(out.flatten().numpy(), expected)


@pytest.mark.parametrize("size", [(2, 4), (4, 6), (1, 4, 4, 4, 4)])
def test_unpooling_refuses_a_size_that_pooling_cannot_have_started_from(size):
    pooled = F.max_pool2d(tinyreg.ones(1, 4, 4), 2, return_indices=True)
    with pytest.raises(ValueError, match="output_size"):
        F.max_unpool2d(*pooled, 2, output_size=size)


def test_integers_keep_their_dtype():
    x = np.arange(32).reshape(2, 4, 4) * 7 % 11
    assert_as_in_pytorch(lambda F, x: (F.max_pool2d(x, 2), F.pad(x, (1, 2), value=9)), x)
    assert_as_in_pytorch(lambda F, x: F.pad(x, (1, 2), "reflect"), x)


def test_results_ignore_the_number_of_threads():
    def call(F, x, weight, bias):
        hidden = F.batch_norm(F.conv2d(x, weight, bias, padding=1), None, None, training=True)
        return F.max_pool2d(hidden, 2), F.avg_pool2d(hidden, 3)

    random, before = np.random.default_rng(0), tinyreg.get_num_threads()
    shapes = [(45, 5, 24, 24), (20, 5, 3, 3), 20]
    arrays, found = [random.standard_normal(shape, np.float32) for shape in shapes], []
    try:
        for threads in (1, 3):
            tinyreg.set_num_threads(threads)
            found.append(outcome(tinyreg, call, arrays))
    finally:
        tinyreg.set_num_threads(before)
    for alone, shared in zip(*found, strict=True):
        assert_array_equal(alone, shared)


@pytest.mark.parametrize(
    ("name", "args", "options", "call"),
    [
        ("Conv1d", (4, 2, 3), {"padding": 2, "padding_mode": "circular", "bias": False}, {}),
        ("Conv2d", (4, 6, (2, 3)), {"padding": "same", "padding_mode": "reflect"}, {}),
        ("Conv2d", (4, 6, 3), {"padding": (0, 2), "padding_mode": "replicate", "groups": 2}, {}),
        ("Conv2d", (4, 6, 3), {"padding": "valid", "dilation": 2}, {}),
        ("ConvTranspose1d", (4, 2, 3, 2, 1, 1), {}, {}),
        ("ConvTranspose2d", (4, 2, 3, 2), {"groups": 2}, {"output_size": (2, 2, 12, 13)}),
        ("LazyConv2d", (3, 2), {}, {}),
        ("LazyConvTranspose1d", (3, 2), {}, {}),
    ],
)
def test_layers_exchange_weights_with_pytorch(name, args, options, call):
    ours, theirs = (getattr(T.nn, name)(*args, **options) for T in (tinyreg, torch))
    x = torch.randn(2, 4, 5, 6)[(..., 0) if name.endswith("1d") else ...]
    expected = theirs(x, **call).detach().numpy()
    ours.load_state_dict({k: tinyreg.tensor(v.numpy()) for k, v in theirs.state_dict().items()})
    output = ours(tinyreg.tensor(x.numpy()), **call)
    assert_allclose(output.view(2, -1).detach().numpy(), expected.reshape(2, -1), atol=1e-5)
    assert repr(ours) == repr(theirs)


def assert_replays_without_python(make_model, shape, atol):
    def trainer():
        tinyreg.manual_seed(0)
        model = make_model()
        optimizer, x = tinyreg.optim.SGD(model.parameters(), 0.1), tinyreg.randn(shape)

        def step():
            model(x).pow(2).mean().backward()
            optimizer.step()
            optimizer.zero_grad()

        step()
        return model, step

    (eager, step), (replayed, twin_step) = trainer(), trainer()
    recorded = tape.record(twin_step)
    assert [type(segment) for segment in recorded.segments] == [tape.program.NativeCalls]
    recorded.play(2)
    for _ in range(3):
        step()
    for name, value in eager.state_dict().items():
        assert_allclose(replayed.state_dict()[name].numpy(), value.numpy(), 1e-5, atol)


def test_a_training_step_replays_without_python():
    def make_model():
        return nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1, padding_mode="reflect"),
            nn.BatchNorm2d(8, momentum=None),
            nn.MaxPool2d(2),
            nn.ConvTranspose2d(8, 8, 2, 2),
            nn.GroupNorm(2, 8),
            nn.ZeroPad2d(1),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.Conv2d(8, 1, 3),
            nn.AdaptiveAvgPool2d(2),
        )

    assert_replays_without_python(make_model, (4, 1, 6, 6), atol=1e-6)


@pytest.mark.parametrize("channels", [2, 64])
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_an_empty_batch_gives_an_empty_output_and_zero_gradients(name, rank, channels):
    def call(F, *inputs):
        return getattr(F, f"{name}{rank}d")(*inputs)

    assert_as_in_pytorch(
        call, (0, channels, *[5] * rank), (channels,) * 2 + (3,) * rank, (channels,)
    )


def test_initial_weights_fill_the_range_of_pytorch():
    for name in ("Conv2d", "ConvTranspose2d"):
        ours, theirs = (getattr(T.nn, name)(40, 10, 3).weight for T in (tinyreg, torch))
        assert ours.abs().max().item() == pytest.approx(theirs.abs().max().item(), rel=0.01)


IMAGES = tinyreg.zeros(2, 3, 4, 4)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: nn.Conv2d(1, 2, 3)(IMAGES), RuntimeError, "expects 1 channels"),
        (lambda: nn.Conv2d(3, 2, 5)(IMAGES), RuntimeError, "too small"),
        (lambda: nn.Conv1d(3, 2, 3)(IMAGES), RuntimeError, r"\(N, C, L\)"),
        (lambda: nn.Conv2d(3, 2, 3)(IMAGES.double()), RuntimeError, r"\.float\(\)"),
        (lambda: nn.Conv2d(3, 2, 3)(IMAGES.numpy()), TypeError, "Tensor"),
        (lambda: nn.Conv2d(3, 2, 3, stride=0)(IMAGES), RuntimeError, "stride"),
        (lambda: nn.Conv2d(3, 2, 3, padding=-1)(IMAGES), RuntimeError, "padding"),
        (lambda: nn.Conv2d(3, 2, 3, groups=2), ValueError, "groups=2"),
        (lambda: nn.Conv2d(3, 2, 3, 2, "same"), ValueError, "stride of 1"),
        (lambda: nn.Conv2d(3, 2, 3, padding_mode="wrap"), ValueError, "circular"),
        (lambda: F.conv2d(IMAGES, IMAGES, tinyreg.zeros(3)), RuntimeError, "bias"),
        (lambda: nn.ConvTranspose2d(3, 2, 3, 2, 0, 2)(IMAGES), RuntimeError, "output_padding"),
        (lambda: nn.ConvTranspose2d(3, 2, 3, 2)(IMAGES, (11, 9)), ValueError, r"\(9, 9\)"),
        (lambda: F.max_pool2d(IMAGES, 5), RuntimeError, "too small"),
        (lambda: F.max_pool2d(IMAGES, (2, 2, 2)), RuntimeError, "kernel_size"),
        (lambda: F.max_pool2d(IMAGES, 2.0), TypeError, "float"),
        (lambda: F.pad(IMAGES, (1,)), RuntimeError, "two sizes"),
        (lambda: F.pad(IMAGES, (1, 1), "edge"), NotImplementedError, "edge"),
        (lambda: F.pad(IMAGES, (1, 1), "reflect", 1), RuntimeError, "constant"),
        (lambda: F.interpolate(IMAGES), ValueError, "either"),
        (lambda: F.interpolate(IMAGES, 2, mode="linear"), NotImplementedError, "linear"),
        (lambda: F.interpolate(IMAGES, 2, align_corners=True), ValueError, "align_corners"),
        (lambda: F.interpolate(IMAGES, 2, antialias=True), NotImplementedError, "antialias"),
        (lambda: F.pixel_shuffle(IMAGES, 2), RuntimeError, "C · 4"),
        (lambda: F.fold(IMAGES[0], 3, 3), RuntimeError, "C · 9"),
    ],
)
def test_bad_input_names_the_problem(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
