"""From a matrix of numbers to a network's inputs."""

import functools
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.preprocessing import scale

import tinyreg
from tinyreg import nn, optim
from tinyreg.selection import Candidate
from tinyreg.selection.running.runner import Runner
from tinyreg.sklearn.encoding import PlainEncoder, Style, TableEncoder, encoders
from tinyreg.training.lazy import LazyRows

draw = np.random.default_rng
SMOOTH, PLAIN = Style(whitened_scale=0.5), Style(bins=0, limit=np.inf)
WHITE = Style(bins=0, limit=np.inf, whitened_scale=1, ridge=0.001)
LEVELS = np.array([0, 0, 0, 0, 0, 0, 0, 0, 4])


def mixed(rows=300):
    random = draw(0)
    a, b, c = random.normal(size=(3, rows))
    gappy, inflated = np.where(b > 1, np.nan, c), np.where(b > 1.2, 100 + c, 0)
    nothing = np.full(rows, 7), np.full(rows, np.nan)
    codes = random.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    return np.column_stack([a, a + 0.1 * b, np.exp(c), gappy, inflated, a > 1, *nothing, codes])


def of_numbers(matrix, style):
    return TableEncoder(matrix, np.zeros(matrix.shape[1], int), style)


def peak_memory(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class TestInputs:
    @pytest.mark.parametrize("field", [0, 2, 3], ids=["normal", "skewed", "gaps"])
    def test_a_number_gives_a_soft_z_score_ramps_and_a_flag_for_gaps(self, field):
        x = mixed()[:, [field]]
        known = np.sort(x[~np.isnan(x)])
        filled = np.nan_to_num(x, nan=known[len(known) // 2])
        z, knots = (filled - known.mean()) / known.std(), np.quantile(known, np.linspace(0, 1, 5))
        ramps = np.clip((filled - knots[:-1]) / np.diff(knots), 0, 1)
        parts = [z / np.hypot(1, z / 3), ramps] + [1.5 * np.isnan(x)] * (field == 3)
        expected = np.hstack(parts)
        assert_allclose(of_numbers(x, Style())(x, float), expected - expected.mean(0), atol=1e-12)

    def test_each_input_names_its_field(self):
        learned = TableEncoder(mixed(), LEVELS, SMOOTH)
        counts = [5, 5, 5, 6, 1, 1, 0, 0, 4]
        assert learned.fields.tolist() == [*np.arange(9).repeat(counts), 0, 1, 2, 3, 4]
        assert_allclose(learned(mixed()).mean(0), 0, atol=1e-6)

    def test_common_categories_get_flags_and_unknown_ones_none(self):
        codes = np.r_[np.arange(300).repeat(2), 300][:, None]
        inputs = TableEncoder(codes, [301], Style())(np.array([[-1], [300], [256], [5]]))
        assert_allclose(inputs - inputs[0], 1.5 * np.outer([0, 0, 0, 1], np.arange(256) == 5), 1e-6)
        for codes, width in ([0, 0, 0, 1, 1], 1), ([0, 0, 1, 1, 2], 2), ([0, 0, 1, 1, 2, 2], 3):
            assert TableEncoder(np.c_[codes], [3], Style()).width == width

    def test_whitening_decorrelates_each_block(self):
        x = draw(0).normal(size=(2000, 140)) + draw(1).normal(size=(2000, 1))
        whitened = of_numbers(x, WHITE)(x)[:, 140:]
        for block in whitened[:, :128], whitened[:, 128:]:
            assert_allclose(np.cov(block.T), np.eye(block.shape[1]), atol=0.01)

    @pytest.mark.parametrize("width", [0, 2])
    def test_a_table_without_information_gives_one_zero(self, width):
        x = np.ones((5, width))
        assert_array_equal(of_numbers(x, SMOOTH)(x), np.zeros((5, 1)))

    @pytest.mark.parametrize("factor", [1e-300, 1e305])
    def test_units_do_not_matter(self, factor):
        x = mixed()[:, :8]
        assert_allclose(
            of_numbers(x * factor, SMOOTH)(x * factor), of_numbers(x, SMOOTH)(x), 0, 1e-5
        )

    def test_neither_order_nor_storage_matters(self, monkeypatch):
        x, rows = mixed(), draw(0).permutation(300)[:200]
        expected = TableEncoder(x[np.sort(rows)], LEVELS, Style())(x, float)
        monkeypatch.setattr("tinyreg.sklearn.encoding.histograms.CELLS", 500)
        monkeypatch.setattr(encoders, "CELLS", 500)
        for matrix in x, np.asfortranarray(x), sparse.csr_array(x), sparse.csr_matrix(x):
            assert_array_equal(TableEncoder(matrix, LEVELS, Style(), rows)(matrix, float), expected)

    def test_a_rare_flag_or_gap_in_a_long_table_is_kept(self):
        x = np.zeros((200_000, 2))
        x[[11, 77], 0], x[13, 1] = 1, np.nan
        assert of_numbers(x, SMOOTH).fields.tolist() == [0, 1]

    def test_a_wide_sparse_table_gives_an_input_for_each_field_and_stays_sparse(self):
        places = draw(0).integers(5000, size=400_000), np.arange(400_000) // 4
        x = sparse.csr_array((draw(1).uniform(1, 2, 400_000), places))
        style = SMOOTH._replace(bins=24)
        assert peak_memory(lambda: of_numbers(x, style).table(x)[:8].take(np.arange(8))) < 100e6
        assert of_numbers(x, style).width == 100_000

    def test_many_flags_cost_a_few_measurements_nothing(self):
        x = np.c_[mixed()[:, :2], draw(0).random((300, 2000)) < 0.2]
        assert of_numbers(x, SMOOTH).width == 2 * 6 + 2000

    def test_more_fields_get_fewer_bins(self):
        x = draw(0).normal(size=(50, 500))
        assert of_numbers(x, Style(bins=24)).width == 500 * (1 + 8)


class TestWildCells:
    @pytest.mark.parametrize("style", [SMOOTH, WHITE])
    @pytest.mark.parametrize("field", [0, 2, 4, 5], ids=["normal", "skewed", "inflated", "flag"])
    @pytest.mark.parametrize("cells", [[999_999], [1e300], [-1e308, 1e308], [-9999] * 12])
    def test_they_leave_the_other_rows_alone_and_stay_modest(self, style, field, cells):
        x = mixed()
        dirty = np.r_[x, x[: len(cells)]]
        dirty[300:, field] = cells
        clean, spoiled = (TableEncoder(a, LEVELS, style) for a in (x, dirty))
        inputs = spoiled(dirty)
        varying = inputs[:300].std(0) > 1e-4  # all but the flag for a recurring code
        assert spoiled.width - clean.width == (len(cells) > 2)
        differences = inputs[:300, varying] - clean(x)
        assert np.sqrt((differences**2).mean(0)).max() < 0.12
        assert abs(inputs).max() <= 12

    def test_a_trend_is_followed_for_a_while(self):
        x = np.linspace(0, 1, 101)[:, None]
        inputs = of_numbers(x, PLAIN)(np.c_[[-1e300, -9, -1, 2, 4, 9, 999_999]])
        assert_allclose(inputs, (np.c_[[0.5, -3, -1, 2, 4, 4, 0.5]] - 0.5) / x.std(), atol=1e-6)

    def test_long_tails_and_rare_values_are_not_wild(self):
        amounts = np.r_[np.zeros(280), 0.01, draw(0).uniform(50, 90, 19)]
        x = np.c_[np.exp(1.5 * draw(0).normal(size=300)), amounts]
        assert_allclose(scale(of_numbers(x, PLAIN)(x, float)), scale(x), atol=1e-9)


class TestPlain:
    @pytest.mark.parametrize("per_column", [True, False])
    def test_numbers_of_a_good_size_stay(self, per_column):
        digits = load_digits().data
        for x in digits, digits / 16, scale(digits), load_iris().data, digits > 8:
            assert_array_equal(PlainEncoder(x, per_column)(x, float), x)

    @pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
    def test_other_columns_are_standardized(self, store):
        z = scale(draw(0).normal(size=(200, 5)))
        x = store(z * [2, 1e4, 1e-5, 0.1, 0] + [1, 0, 0, 9, 2020])
        assert_allclose(PlainEncoder(x, True)(x), z * [2, 1, 1, 1, 0] + [1, 0, 0, 0, 0], atol=1e-6)

    def test_a_wild_cell_does_not_squash_its_column(self):
        z = scale(draw(0).normal(size=(200, 1)))
        x = np.r_[z, [[999_999]]]
        inputs = PlainEncoder(x, True)(x)
        assert_allclose(inputs[:200], z, atol=1e-6)
        assert inputs[200] < 10

    def test_images_get_one_factor(self):
        x = (load_digits().data * 255 / 16).astype(np.uint8)
        assert_allclose(PlainEncoder(x, False)(x), x / 255, 1e-6)

    @pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
    def test_nan_is_refused(self, store):
        x = np.eye(4)
        learned, x[2, 1] = PlainEncoder(x, True), np.nan
        for use in learned.check, lambda x: PlainEncoder(x, True):
            with pytest.raises(ValueError, match="nan at row 2, column 1"):
                use(store(x))


class TestLazyRows:
    @pytest.fixture(autouse=True)
    def always_lazy(self, monkeypatch):
        monkeypatch.setattr(encoders, "MOST_STORED", 0)

    @pytest.mark.parametrize(
        "store", [np.asfortranarray, np.float16, lambda x: x > 0, sparse.csr_array]
    )
    def test_they_train_and_predict_as_the_array_does_and_are_replayed(self, store):
        x, rows = store(mixed()), draw(0).permutation(300)[:250]
        learned, y = TableEncoder(x, LEVELS, SMOOTH), mixed()[rows[10:], :1]
        lazy = pickle.loads(pickle.dumps(learned.table(x)[rows][10:]))
        assert isinstance(lazy, LazyRows) and lazy.shape == (240, learned.width)

        def outputs(inputs):
            tinyreg.manual_seed(0)
            model = nn.Linear(learned.width, 1)
            options = {"optimizer": optim.Adam(model.parameters()), "epochs": 5, "seed": 0}
            assert tinyreg.fit(model, (inputs, y), loss=nn.MSELoss(), **options).captured
            return tinyreg.predict(model, inputs, batch_size=4).numpy()

        assert_array_equal(outputs(lazy), outputs(learned(x)[rows][10:]))

    @pytest.mark.parametrize("capture", [None, False], ids=["threads", "processes"])
    def test_workers_train_on_them(self, capture, monkeypatch):
        monkeypatch.setattr("tinyreg.selection.running.runner.STEPS_WORTH_PROCESSES", 0)
        x = mixed(20_000)  # enough to reach a process as a memory map
        learned, rows = TableEncoder(x, LEVELS, SMOOTH), np.arange(len(x))
        make_model = functools.partial(nn.Linear, learned.width, 1)
        options = {"cv": [(rows[:200], rows[200:300])] * 2, "groups": rows, "capture": capture}

        def outputs(inputs, n_jobs):
            data = inputs, x[:, :1]
            runner = Runner(make_model, data, loss=nn.MSELoss(), seed=0, n_jobs=n_jobs, **options)
            assert type(runner.problem.x) is type(inputs)
            [trials] = runner.run([Candidate((), optim.Adam, 3, 32)])
            return np.concatenate([trial.outputs for trial in trials]).reshape(200)

        assert_array_equal(outputs(learned.table(x), 2), outputs(learned(x), 1))

    def test_memory_follows_the_matrix(self):
        x = draw(0).normal(size=(200_000, 20))

        def use():
            inputs = of_numbers(x, SMOOTH).table(x)[np.arange(1, len(x))]
            tinyreg.predict(nn.Linear(inputs.shape[1], 1), inputs)

        use()  # compiling takes memory too
        assert peak_memory(use) < x.nbytes
