import io

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tpx
from tpx.formats.literals import parse_literal
from tpx.formats.tables import read_table, table_rows
from tpx.formats.text import write_text

CLEAN = [[1.5, 2], [-3, 4000.25]]


def stream(data):
    return io.BufferedReader(io.BytesIO(data.encode() if isinstance(data, str) else data))


def whole(data):
    return read_table(stream(data), "t.csv")[0]


def row_by_row(data):
    return np.concatenate(list(table_rows(stream(data), "t.csv")))


READERS = pytest.mark.parametrize("read", [whole, row_by_row])


@READERS
@pytest.mark.parametrize(
    "data",
    [
        "1.5,2\n-3,4000.25",
        "\ufeff1.5,2\r\n-3,4000.25\r\n",
        "1.5,2\r-3,4000.25\r",
        '"1.5","2"\n"-3","4000.25"\n',
        '"1.5", "2"\n"-3", "4000.25"\n',
        "\n1.5, 2\n\n  \n,\n-3 ,4000.25\n\n",
        "# made, today\n1.5,2 # first\n# 9,9\n-3,4000.25\n",
        "Report 2024\nRun,7\n\nwidth,height\n1.5,2\n-3,4000.25\n",
        "Table 1\n1.5 2\n-3 4000.25\n",
        "x1,x2\n1.5,2\n-3,4000.25\n",
        "Measured on 3 May\n1.5 2\n  -3 \t 4000.25\n",
        "a b\tc d\n1.5\t2\n-3\t4000.25\n",
        "sep=;\na;b\n1,5;2\n-3;4000,25\n",
        "1.5;2\n-3;4000.25\n",
        "1,5\t2\n-3\t4000,25\n",
        "1,5 2\n-3 4000,25\n",
        '"1,5",2\n-3,"4000,25"\n',
        "1.5,2,\n-3,4000.25,\n",
        ",a,b\n,1.5,2\n,-3,4000.25\n",
        "+15E-1,2.\n−3,4.00025e3\n",
        "| a | b |\n|---|---|\n| 1.5 | 2 |\n| -3 | 4000.25 |\n",
        "Größe;°C\n1,5;2\n-3;4000,25\n".encode("cp1252"),
        "a\tb\r\n1.5\t2\r\n-3\t4000.25\r\n".encode("utf-16"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, data):
    assert read(data).tolist() == CLEAN


@READERS
def test_commas_between_semicolons_are_decimal(read):
    assert read("1,234;5,678\n").tolist() == [[1.234, 5.678]]


@READERS
def test_words_for_numbers(read):
    np.testing.assert_array_equal(read("nan,-inf\nTRUE,false\n"), [[np.nan, -np.inf], [1, 0]])


@READERS
@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        ("1,2\n3\n", 2, "has 1 value, but line 1 has 2"),
        ("a,b\n\n1,2\n3,4,5\n", 4, "has 3 values"),
        ("1,2\n3,x\n", 2, "'x' in column 2"),
        ("1,2\n3,\n", 2, "column 2 is empty"),
        ("1,2\n,4\n", 2, "column 1 is empty"),
        ("1,,3\n4,5,6\n", 1, "column 2 is empty"),
        ("1\t\t3\n4\t5\t6\n", 1, "column 2 is empty"),
        ("1,x\n3,4\n", 1, "'x' in column 2"),
        ("a,b\n1,2O\n3,4\n", 2, "'2O'"),
        ("a\nN/A\n3\n", 2, "'N/A'"),
        ("a\n12 kg\n3\n", 2, "'12 kg'"),
        ('a\n""\n3\n', 2, "empty"),
        ('1\n""\n3\n', 2, "empty"),
        ("1,2\n#DIV/0!,4\n", 2, "#DIV/0!"),
        ("1,2\n3,4\ntotal,6\n", 3, "'total'"),
        ("length,kind\n5.1,setosa\n", 2, "'setosa'"),
        ("1,5\n2\n", 2, "decimal commas"),
        ("1.234,5;2\n", 1, "thousands"),
        ("1.234;2\n3,5;4\n", 2, "different decimal marks"),
        ('"1,234",5\n', 1, "decimals or thousands"),
        ("1\t2\n1,234\t5\n", 2, "decimals or thousands"),
        (",a,b\n0,7,8\n1,9,9\n", 1, "number the rows"),
        ("1,2\n1_0,4\n", 2, "'1_0'"),
        ("inf,2\n1e400,4\n", 2, "too large"),
        ("a,b\n", 1, "no row of numbers"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(read, data, line, cause):
    with pytest.raises(tpx.DataError, match=cause) as caught:
        read(data)
    assert caught.value.span[:2] == ("t.csv", line)


def test_a_heading_of_tpx_gives_the_shape():
    array, exact = read_table(stream("# y i32[2,1,2]\n1 2\n3 4\n"), "t")
    assert exact
    assert array.tolist() == [[[1, 2]], [[3, 4]]]
    with pytest.raises(tpx.DataError, match="several tensors"):
        whole("# a f32[1]\n1\n# b f32[1]\n2\n")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.binary(max_size=40) | st.text('01.,;\t "#\n-e|x', max_size=24).map(str.encode))
@example(b'1,"2\n3",4\n')
def test_any_bytes_give_the_same_rows_either_way_or_an_error(data):
    try:
        table = whole(data)
    except tpx.DataError:
        return
    try:
        np.testing.assert_array_equal(table, row_by_row(data))
    except tpx.DataError as error:
        assert "decimals or thousands" in str(error)  # only a later row settled it


def test_printed_floats_read_back_to_the_same_bits():
    bits = np.random.default_rng(0).integers(0, 2**32, 60_000, dtype=np.uint32)
    bits[:3] = 0x15AE43FD, 0x80000000, 0x7F800000
    values = bits.view(np.float32)
    values = np.where(np.isnan(values), np.float32(1), values).reshape(-1, 3)
    written = io.BytesIO()
    write_text(written, values)
    assert whole(written.getvalue()).astype(np.float32).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.uint8, bool])
def test_many_numbers_are_printed_as_each_alone_is(dtype):
    generator = np.random.default_rng(0)
    spread = generator.standard_normal(1500) * 10 ** generator.uniform(-5, 9, 1500)
    powers = np.float32([10.0**n for n in range(-5, 8)] + [2.0**n for n in range(-15, 21)])
    beside = [np.nextafter(powers, 0), powers, np.nextafter(powers, np.inf)]
    with np.errstate(all="ignore"):
        values = np.concatenate([spread, spread.round(2), *beside, [0, -0.0, -(2**31), np.nan]]).astype(dtype)
    together, alone = io.BytesIO(), io.BytesIO()
    write_text(together, values[:, None])
    for value in values:
        write_text(alone, np.asarray(value))
    assert together.getvalue().split(b"\n") == alone.getvalue().split(b"\n")


def test_printed_numbers_are_short_and_whole_ones_complete():
    written = io.BytesIO()
    write_text(written, np.float32([0.1, 2**30, 1e20]))
    assert written.getvalue() == b"0.1 1073741824.0 1e+20\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("007", 7),
        ("-.5", -0.5),
        ("0xff", 255),
        ("True", True),
        ("[[1, 2,], [-inf, 1e3]]", [[1, 2], [-np.inf, 1e3]]),
    ],
)
def test_literals(text, value):
    assert parse_literal(text) == value


@pytest.mark.parametrize("text", ["", "x.npy", "[1 2]", "[1,[2]", "1e999", "[" * 5000])
def test_what_is_no_literal(text):
    with pytest.raises(ValueError):
        parse_literal(text)


def test_a_long_table_keeps_every_row_and_its_line_numbers():
    text = "a,b\n" + "".join(f"{n},{-n}\n" for n in range(20_000))
    np.testing.assert_array_equal(whole(text), np.arange(20_000)[:, None] * [1, -1])
    with pytest.raises(tpx.DataError, match="line 20002"):
        whole(text + "1,x\n")
