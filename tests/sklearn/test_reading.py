import datetime
import decimal
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tinyreg.sklearn.reading import Categories, Schema, Words, as_table, take

NAN = np.nan
DAYS = pd.date_range("2023-12-20", periods=60)
MONTHS = pd.date_range("2020-01-01", periods=40, freq="MS")
AMOUNTS = np.linspace(700, 50_000, 60)
NOISE = np.random.default_rng(0).normal(size=200)


def frame(cells, dtype=None):
    return pd.DataFrame({"c": pd.Series(cells, dtype=dtype)})


def matrix(table):
    table = as_table(table)
    return Schema(table).read(table)


def read(fitted, new):
    return Schema(frame(fitted)).read(frame(new)).ravel().tolist()


def same(found, expected):
    np.testing.assert_array_equal(found, expected)


class TestContainers:
    TIDY = pd.DataFrame(
        {
            "size": [1.5, NAN, 3, 4],
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-01", "1970-01-03"]),
            "color": ["red", "blue", None, "red"],
            "flag": [True, False, True, True],
        }
    )
    EXPECTED = [[1.5, 86400, 0, 1], [NAN, NAN, 1, 0], [3, 0, 2, 1], [4, 172800, 0, 1]]

    def test_every_container_gives_the_same_matrix(self):
        tidy, text = self.TIDY, self.TIDY.to_csv(index=False)
        tables = [tidy, tidy.convert_dtypes(), tidy.astype({"color": "category"})]
        tables += [tidy.to_numpy(), tidy.to_numpy().tolist()]
        options = {}, {"dtype": object}, {"dtype": str}, {"keep_default_na": False}
        tables += [pd.read_csv(io.StringIO(text), **each) for each in options]
        schema = pickle.loads(pickle.dumps(Schema(tidy)))
        assert schema.levels.tolist() == [0, 0, 3, 0]
        for table in tables:
            same(matrix(table), self.EXPECTED)
            same(schema.read(as_table(table)), self.EXPECTED)

    @pytest.mark.parametrize("dates", [False, True])
    def test_polars(self, dates):
        pl = pytest.importorskip("polars")
        table = pl.read_csv(io.StringIO(self.TIDY.to_csv(index=False)), try_parse_dates=dates)
        same(matrix(table), self.EXPECTED)
        same(Schema(table).read(take(table, np.array([3, 0]))), np.array(self.EXPECTED)[[3, 0]])
        declared = pl.DataFrame({"c": pl.Series(["1", "2", "2"], dtype=pl.Categorical)})
        assert Schema(declared).levels.tolist() == [2]

    def test_plain_numbers_are_not_copied(self):
        x = NOISE.reshape(50, 4).astype(np.float32)
        assert matrix(x) is x
        assert np.shares_memory(matrix(pd.DataFrame(x, copy=False)), x)

    def test_masked_values_are_missing(self):
        same(matrix(np.ma.masked_equal([[1], [2], [3]], 2)), [[1], [NAN], [3]])

    def test_cells_may_be_objects(self):
        same(matrix(frame([decimal.Decimal("1.5"), 2])), [[1.5], [2]])
        same(matrix(frame([datetime.timedelta(1), None], object)), [[86400], [NAN]])
        same(matrix(frame(pd.period_range("1970-01-01", periods=2))), [[0], [86400]])
        same(matrix(frame([[1], [2], [2]])), [[1], [0], [0]])
        assert Schema(frame([{"any": "type"}, *NOISE])).levels.tolist() == [201]

    @pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.csc_matrix])
    def test_constant_columns_give_no_field(self, container):
        x = container(np.array([[0, 7, NAN, 1, 5], [0, 7, NAN, 0, NAN]]))
        schema, found = Schema(as_table(x)), matrix(x)
        assert schema.unused.tolist() == [0, 1, 2]
        assert sparse.issparse(found) == sparse.issparse(x)
        same(sparse.csr_array(found).toarray(), [[1, 5], [0, NAN]])

    def test_columns_without_a_field_are_not_read(self):
        schema = Schema(pd.DataFrame({"a": "same", "b": None, "c": [1, 2], "d": [3, 4]}))
        new = pd.DataFrame({"a": [1], "b": ["$5"], "c": [np.inf], "d": [5]})
        same(schema.without([2]).read(new), [[5]])
        assert schema.sources.tolist() == [2, 3]

    @pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
    def test_infinity_is_refused(self, container):
        with pytest.raises(ValueError, match="column 1 holds infinity at row 2"):
            matrix(container(np.array([[1, 2], [3, 4], [5, -np.inf]])))

    def test_complex_numbers_are_refused(self):
        with pytest.raises(ValueError, match="'c' is complex"):
            matrix(frame([1j, 2]))


class TestText:
    def test_iso_dates(self):
        text = ["1970-01-01T02:00+01:00", " 1970-01-01 00:00:01.5Z", "", "?", "1970-02"]
        same(matrix(frame(text)).ravel(), [3600, 1.5, NAN, NAN, 31 * 86400])
        zoned = frame(DAYS.tz_localize("Europe/Oslo"))
        same(matrix(zoned.astype(str)), matrix(zoned))

    @pytest.mark.parametrize("mark", ["?", "-", "n/a", "N.A.", "Unknown", " ", ".", "#DIV/0!"])
    def test_marks_among_numbers_are_gaps(self, mark):
        same(matrix(frame(["01", mark, "2.5"])).ravel(), [1, NAN, 2.5])
        same(read([1, 2], [mark, "1.5"]), [NAN, 1.5])

    @pytest.mark.parametrize(
        "cells",
        [
            *(
                DAYS.strftime(form)
                for form in ["%d/%m/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d %H:%M"]
            ),
            *(
                [form.format(amount) for amount in AMOUNTS]
                for form in ["{:,.2f}", "${:.0f}", "{:.0f}%", "{:.1f} kg", "{:,.0f} €", "({:.0f})"]
            ),
            *(MONTHS.strftime(form) for form in ["%Y %b", "%B %Y", "%m/%y", "%A, %B %d, %Y"]),
            *([form.format(n) for n in range(50, 99)] for form in ["{},5", "9:{} PM", "{}kg"]),
            *([day, "2024-01-01"] for day in ["01/02/2024", "5 Jan 2024", "Jan 5, 2024"]),
            [f"USD {amount:,.2f}" for amount in AMOUNTS],
            [*map(str, AMOUNTS), "2k", "3k", "4k", "4.5k"],
            [*map(str, range(20, 60)), "refused", "ask", "adult", "old", "young"],
            pd.to_timedelta(AMOUNTS, "min").astype(str),
            [*map(str, AMOUNTS), "<5"],
            [*map(str, AMOUNTS), "refused"],
            [*DAYS.astype(str), "2024-02-30"],
            [*DAYS.astype(str), "45000"],
        ],
        ids=lambda cells: cells[-1],
    )
    def test_ambiguous_text_is_refused_unless_declared(self, cells):
        table = frame(list(cells) * 5)
        with pytest.raises(ValueError, match=r"column 'c' holds .*astype\(\"category\"\)"):
            Schema(table)
        assert Schema(table.astype("category")).levels.tolist() == [len(cells)]

    @pytest.mark.parametrize(
        "cells",
        [
            ["<18", "18-24", "65+"],
            ["1", "2", "3+"],
            ["0", "1", ">1"],
            ["0", "-", "+", "++"],
            ["1", "2", "good", "poor"],
            ["1st", "2nd"],
            ["Jan 1 - Jan 28", "Jan 29 - Feb 25"],
            ["(0,5]", "(5,10]"],
            ["2011-12", "2012-13"],
            ["36 months", "60 months"],
            ["02134", "10001"],
            ["A", "01", "02", "03", *(f"{n}.1" for n in range(40))],
            [*map(str, range(1, 23)), "X", "Y"],
            [*map(str, range(100, 200)), "C1", "C2", "C3"],
            *([form.format(n) for n in range(99)] for form in ["Q{}", "A-{}", "#{}", "1142-{}"]),
            [*map(str, range(100, 200)), "207a", "207b", "229a"],
            [f"{n}-{chr(65 + n % 26)}{chr(65 + n // 26)}" for n in range(99)],
            ["$5", "$10", "$20"],
        ],
        ids=lambda cells: cells[-1],
    )
    def test_labels_with_digits_are_categories(self, cells):
        assert Schema(frame(cells * 2)).levels.tolist() == [len(cells)]

    def test_amounts_in_a_short_table_are_refused(self):
        with pytest.raises(ValueError, match="'c' holds '12,345.60'.*thousands="):
            Schema(frame([f"{12_345.6 + n:,.2f}" for n in range(15)]))

    def test_codes_fall_with_frequency_in_any_order_of_rows(self):
        cells = ["b", "a", "z", "z", None, "", " "]
        for fitted in cells, cells[::-1]:
            assert read(fitted, [None, "z", "a", "b", "new", "n/a"]) == [0, 1, 2, 3, -1, 0]

    def test_spellings_of_one_category(self):
        fitted = ["2"] * 4 + ["good"] * 2 + ["Good ", "caf\xe9", "caf\xe9", True]
        new = [2, 2.0, "2.0", " GOOD", "cafe\u0301", "TRUE"]
        assert read(fitted, new) == [0, 0, 0, 1, 2, 3]

    def test_common_spellings_that_differ_in_case_stay_apart(self):
        assert read(["AA"] * 90 + ["Aa"] * 9 + ["aa"] * 2, ["AA", "Aa", "aa"]) == [0, 1, 2]
        assert read(["AA", "AA", "Aa", "Aa"], ["aa"]) == [-1]
        assert read(["Polish"] * 9 + ["polish"] * 5, ["polish", "POLISH"]) == [1, 0]

    def test_prose_is_read_by_word(self):
        cells = [f"Case {n} is {'bad' if n % 3 else 'fine'}!" for n in range(30)]
        assert read(cells, ["BAD, fine", "so fine", None]) == [1, 1, 0, 1, 0, 0]

    def test_many_flags_are_sparse(self):
        rows = np.arange(6000)
        table = pd.DataFrame({"a": rows / 2, "b": [f"w{n % 2000} and" for n in rows]})
        found = matrix(table)
        assert found.format == "csr" and found.shape == (6000, 1001)
        same(found[:50].toarray(), Schema(table).read(table[:50]))


class TestChangedKinds:
    @pytest.mark.parametrize(
        ("fitted", "new"),
        [
            (DAYS, DAYS.astype(int)),
            (DAYS, ["01/02/2024"]),
            (DAYS - DAYS[0], [1.0]),
            (DAYS - DAYS[0], DAYS),
            ([1, 2], DAYS),
            ([1, 2], ["2024-01-01"]),
            ([1, 2], ["big"]),
            (["a", "b"], [0]),
            (["a", "b"], ["0", "1"]),
            (["a", "b"], DAYS),
            (pd.Categorical([10, 20, 30]), [0, 1]),
            (pd.Categorical([1, 2, 3]), [0, 1, 2]),
            ([f"a {n} {n % 2}" for n in range(30)], [0, 1]),
        ],
    )
    def test_another_kind_is_refused(self, fitted, new):
        with pytest.raises(ValueError, match="column 'c' .* in fit"):
            read(fitted, new)

    def test_what_is_unambiguous_is_read(self):
        assert read(DAYS, ["1970-01-02"]) == [86400]
        for gaps in [NAN], [None], pd.to_datetime([None]):
            same(read(DAYS, gaps) + read([1, 2], gaps) + read(["a", "b"], gaps), [NAN, NAN, -1])
        shops = pd.Categorical([10, 20])
        assert read(shops, [30]) + read(shops, pd.Categorical([30, 40])) == [-1] * 3


class TestRowNumbers:
    LABELS = np.arange(200) // 100

    def unused(self, name, rows=slice(None), numbers=range(200), targets=LABELS):
        table = pd.DataFrame({name: numbers, "x": NOISE})
        return Schema(take(table, rows), targets[rows]).unused.tolist()

    @pytest.mark.parametrize("name", ["Unnamed: 0", "", "index", "rownames", "ID", "PassengerId"])
    def test_they_give_no_field(self, name):
        shuffled = np.random.default_rng(0).permutation(200)[:120]
        for rows in slice(None), shuffled, shuffled.repeat(2):
            assert self.unused(name, rows) == [0]

    def test_other_columns_stay(self):
        assert self.unused("day") == self.unused("days_since_start") == []
        assert self.unused("id", numbers=np.arange(200) // 4) == []
        assert self.unused("index", numbers=np.arange(200) / 3) == []
        prices = 900 + 37 * np.arange(200)
        assert self.unused("Index", numbers=prices, targets=np.arange(200) % 2) == []
        assert self.unused("Index", numbers=prices) == [0]
        assert self.unused("paid", targets=np.arange(200) % 2) == []
        assert self.unused("%", targets=np.arange(200) % 2) == []

    @pytest.mark.parametrize("targets", [LABELS, np.sort(NOISE)[:, None]])
    def test_doubt_is_an_error_with_a_way_out(self, targets):
        with pytest.raises(ValueError, match=r"'case' counts from 0 to 199.*astype\(float\)"):
            self.unused("case", targets=targets)
        assert self.unused("case", numbers=np.arange(200.0), targets=targets) == []
        assert self.unused("case", slice(90, 110), targets=targets) == []
        assert not len(Schema(np.c_[:200, 200:400], targets).unused)


ROWS = "".join(f"s{n % 3},{n},{n * n}\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Report,,\na,b,c\n{ROWS}", "'Unnamed: 1' holds 'b'"),
        (f"a,b,c\n{ROWS}a,b,c\n{ROWS}", "'b' holds 'b'"),
        (f"a,b,c\n{ROWS}Total,780,20540\n", "row 40 holds the totals"),
    ],
    ids=["title", "repeated header", "totals"],
)
def test_a_file_that_was_read_wrongly_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Schema(pd.read_csv(io.StringIO(text)))


def test_a_schema_from_parts():
    readers = {0: "any", 2: Categories(["a", 2, None], exact=True), 3: Words(["bad", None])}
    schema = Schema.of(4, readers)
    rows = [[datetime.date(1970, 1, 2), "$", "a", "Bad!"], [5, 1, "A", None], ["1", 1, "2", ""]]
    same(schema.read(as_table(rows)), [[86400, 0, 1, 0], [5, -1, 0, 1], [1, -1, 0, 0]])
    assert schema.sources.tolist() == [0, 2, 3, 3] and schema.levels.tolist() == [0, 3, 0, 0]
    gaps = Schema.of(1, {0: Categories([None], exact=True)})
    same(gaps.read(frame(["a", None])), [[-1], [0]])
