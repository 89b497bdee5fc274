import io
import json
import threading
from pathlib import Path

import numpy as np
import pytest

from tpx.cli.overlap import DEPTH, overlap

DOUBLE = "run -e 'x: f32[n]; output(y=x * 2)' --stream x"
TOTAL = "run -e 'x: u8[2]; sum: i32[2] = 0; output(next=sum + x)' --stream x --carry next=sum"


def back_to_back(*arrays):
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, np.float32(array))
    return stream.getvalue()


def test_text_rows_give_a_line_each(cli):
    assert cli(DOUBLE, stdin="a,b\n1,2\n\n3,4\n").out == "2.0 4.0\n6.0 8.0\n"


def test_arrays_may_change_their_shape(cli):
    outcome = cli(f"{DOUBLE} -o -", stdin=back_to_back([1], [2, 3], [4]))
    assert outcome.data == back_to_back([2], [4, 6], [8])
    assert "3 items" in outcome.err


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_random_draws_go_on_when_the_shape_changes(cli, device, request):
    if device == "vulkan":
        request.getfixturevalue("vulkan")
    line = f"run -e 'x: f32[n]; output(sum(x) + rand(()))' --stream x --check --device {device}"
    changing = cli(line, stdin=back_to_back([0], [0, 0], [0])).out
    assert changing == cli(line, stdin=back_to_back([0], [0], [0])).out
    assert len(set(changing.split())) == 3


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_raw_items_with_a_carry(cli, device, request):
    if device == "vulkan":
        request.getfixturevalue("vulkan")
    outcome = cli(f"{TOTAL} --raw -o - --check --device {device}", stdin=bytes([1, 2, 3, 4, 5, 6]))
    assert (outcome.status, outcome.data) == (0, np.int32([1, 2, 4, 6, 9, 12]).tobytes())


def test_raw_items_on_two_arenas_keep_their_order_up_to_a_fault(cli, vulkan):
    line = "run -e 'x: u8[1]; output(y=(arange(200) * 3)[i32(x)])' --stream x --raw -o - --device vulkan"
    whole, cut = cli(line, stdin=bytes(range(99))), cli(line, stdin=bytes([1, 2, 3, 250, 4, 5]))
    assert (whole.status, whole.data) == (0, (np.arange(99, dtype=np.int32) * 3).tobytes())
    assert "99 items" in whole.err
    assert (cut.status, cut.data) == (1, np.int32([3, 6, 9]).tobytes())


def test_raw_items_need_a_whole_shape(cli):
    assert "do not tell the shape" in cli(f"{DOUBLE} --raw", stdin=bytes(8)).err


def test_from_a_file_to_a_file(cli):
    Path("x.bin").write_bytes(bytes([1, 2, 3, 4]))
    assert cli(f"{TOTAL} x=x.bin -o sums.csv").out == ""
    assert Path("sums.csv").read_text() == "1,2\n4,6\n"


def test_json_is_a_document_a_line(cli):
    lines = cli(f"{DOUBLE} --json", stdin="1\n2\n").out.splitlines()
    assert [json.loads(line)["outputs"]["y"]["data"] for line in lines] == [[2], [4]]


def test_each_item_draws_afresh(cli):
    lines = cli("run -e 'x: f32; output(x + rand(()))' --stream x", stdin="0\n0\n0\n").out.split()
    assert len(set(lines)) == 3


@pytest.mark.parametrize("options", ["", "--raw"])
def test_an_empty_stream_gives_nothing(cli, options):
    assert cli(f"{TOTAL} {options}").out == ""


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ("--raw", bytes([1, 2, 3, 4, 5]), "item 3, is cut off"),
        ("", back_to_back([1, 2], [3, 4], [5, 6])[:-1], "item 3, is cut off"),
        ("", back_to_back([1, 2], [3, 4], [5]), "item 3"),
        ("", b"1 2\n3 4\n5\n", "line 3"),
        ("", b"1 2\n3 4\n5 300\n", "item 3"),
    ],
)
def test_whole_items_are_delivered_before_a_bad_one_is_reported(cli, options, data, cause):
    outcome = cli(f"{TOTAL} {options}", stdin=data)
    assert (outcome.status, outcome.data) == (1, b"1 2\n4 6\n")
    assert cause in outcome.err


def test_reading_and_writing_overlap_the_work_within_a_bound():
    read, written, ahead = [], [], threading.Event()

    def items():
        for item in range(100):
            read.append(item)
            assert len(read) - len(written) <= 2 * DEPTH + 3
            if len(read) > DEPTH:
                ahead.set()
            yield item

    def write(result):
        assert ahead.wait(10)
        written.append(result)

    overlap(items(), lambda item: -item, write)
    assert written == [-item for item in range(100)]
