"""Tests the results of Python cells: the json and data fields, images, figures and failing reprs."""

import base64
import io
import json
import math
import random
import struct
import venv
from pathlib import Path

import PIL.Image
import pytest

from harness.server import checked_server

PRELUDE = "import collections, datetime as dt, decimal, numpy as np, pandas as pd\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("[]", []),
        (
            "[1, 2.0, -0.0, 1e300, 'é\\0', None, True, (1, [])]",
            [1, 2.0, -0.0, 1e300, "é\0", None, True, [1, []]],
        ),
        ("[float('nan'), -float('inf'), np.float32('inf'), pd.NaT, pd.NA]", [None] * 5),
        ("[2**64, -(2**63), np.uint64(2**64 - 1)]", [2**64, -(2**63), 2**64 - 1]),
        ("[np.bool_(1), np.float16(0.5), np.longdouble(2), np.str_('a')]", [True, 0.5, 2.0, "a"]),
        (
            "[np.eye(2, dtype=int), np.array(3), np.ma.array([1, 2], mask=[0, 1])]",
            [[[1, 0], [0, 1]], 3, [1, None]],
        ),
        (
            "[dt.date(2031, 3, 4), dt.time(5, 6), pd.Timestamp('2031-03-04', tz='UTC')]",
            ["2031-03-04", "05:06:00", "2031-03-04T00:00:00+00:00"],
        ),
        (
            "[np.datetime64('2031-03-04'), np.array(['2031-03-04T05:06', 'NaT'], 'M8[ns]')]",
            ["2031-03-04", ["2031-03-04T05:06:00", None]],
        ),
        (
            "{7: 1, 0.5: 2, None: 3, False: 4, (np.int64(1), 'a'): 5, dt.date(2031, 3, 4): 6}",
            {"7": 1, "0.5": 2, "null": 3, "false": 4, "(1, 'a')": 5, "2031-03-04": 6},
        ),
        ("collections.Counter('aab')", {"a": 2, "b": 1}),
        ("{'\\ud9ab': '\\udc00'}", {"\ud9ab": "\udc00"}),
    ],
)
def test_json(each_venv_server, code, expected):
    outcome = each_venv_server.run(PRELUDE + code)
    assert (json.dumps(outcome.main["json"]), outcome.stderr) == (json.dumps(expected), "")


@pytest.mark.parametrize(
    "code",
    [
        "(1, 2)",
        "[{1}]",
        "[b'a']",
        "[np.array([1j])]",
        "[np.timedelta64(1, 'D')]",
        "{'a': decimal.Decimal(1)}",
        "{1: 'a', '1': 'b'}",
        "x = []; x += [x] * 3; x",
        "x = {}; x['x'] = x; x",
    ],
)
def test_a_value_that_is_not_json_gives_only_text(shared_server, code):
    outcome = shared_server.run(PRELUDE + code)
    assert (outcome.main.keys(), outcome.stderr) == (
        {"type", "is_main_result", "text", "extra"},
        "",
    )


def floats_around_powers():
    """Returns the powers of two and of ten, each with the floats just below and above it."""
    powers = [base**exponent for base in (2.0, 10.0) for exponent in range(-20, 60)]
    return [math.nextafter(power, goal) for power in powers for goal in (0, power, math.inf)]


def floats_with_rounding_ties(rng):
    """Returns floats among which many lie exactly midway between their two shortest decimals.

    For example, 2**49 + 0.25 can be written with .2 or with .3, and repr takes the even digit.
    """
    return [
        rng.randrange(2**bits, 2 ** (bits + 1)) + rng.randrange(1, 2**places, 2) / 2**places
        for bits in range(50)
        for places in range(1, 19)
        for _ in range(10)
    ]


def test_floats_have_exactly_the_digits_of_their_repr(shared_server):
    rng = random.Random(1)
    floats = [rng.choice([-1, 1]) * rng.random() * 10 ** rng.randint(-6, 17) for _ in range(40_000)]
    floats += [round(value, rng.randint(0, 8)) for value in floats[:20_000]]
    floats += floats_around_powers()
    floats += [2**49 + 0.25, 2**49 + 0.75, *floats_with_rounding_ties(rng)]
    packed = struct.pack(f"{len(floats)}d", *floats).hex()
    code = (
        "class Floats:\n"
        f"  def _repr_e2b_data_(self): return list(memoryview(bytes.fromhex('{packed}')).cast('d'))\n"
        "Floats()"
    )
    line = shared_server.call("POST", "/execute", {"code": code}).text.splitlines()[1]
    texts = json.loads(line, parse_float=str)["data"]
    pairs = zip(texts, floats, strict=True)
    assert [(text, value) for text, value in pairs if text != repr(value)] == []


def test_an_integer_past_pythons_limit_keeps_every_digit(shared_server):
    reply = shared_server.call("POST", "/execute", {"code": "[10**5000]"}).text
    assert reply.count("1" + "0" * 5000) == 2
    assert shared_server.run("str(10**5000)").error["name"] == "ValueError"


COLUMNS = [
    ("[1, 2]", [1, 2]),
    ("np.array([2**64 - 1, 0], 'uint64')", [2**64 - 1, 0]),
    ("[0.1, np.nan, np.inf]", [0.1, None, None]),
    ("np.array([0.5, np.nan], 'float32')", [0.5, None]),
    ("[True, False]", [True, False]),
    ("['a', None]", ["a", None]),
    ("[1 + 2j]", ["(1+2j)"]),
    ("pd.array([2**62 + 1, None], 'Int64')", [2**62 + 1, None]),
    ("pd.array([0.5, None], 'Float64')", [0.5, None]),
    ("pd.array([True, None], 'boolean')", [True, None]),
    ("pd.array(['a', None], 'string')", ["a", None]),
    ("pd.Categorical(['b', None, 'a'])", ["b", None, "a"]),
    ("pd.Categorical([3, None])", [3, None]),
    ("pd.Categorical(pd.to_datetime(['2031-03-04']))", ["2031-03-04T00:00:00"]),
    ("pd.cut([1, 9], [0, 5])", ["(0, 5]", None]),
    ("pd.arrays.SparseArray([0, 5], fill_value=0)", [0, 5]),
    (
        "pd.to_datetime(['1969-12-31 23:59:59.5', '2031-03-04', None, '2031-03-04 00:00:00.000000001'], format='ISO8601')",
        [
            "1969-12-31T23:59:59.500000",
            "2031-03-04T00:00:00",
            None,
            "2031-03-04T00:00:00.000000001",
        ],
    ),
    ("np.array(['0800-01-02'], 'M8[s]')", ["0800-01-02T00:00:00"]),
    (
        "pd.to_datetime(['2031-01-04', None, '2031-07-04']).tz_localize('America/St_Johns')",
        ["2031-01-04T00:00:00-03:30", None, "2031-07-04T00:00:00-02:30"],
    ),
    ("pd.to_datetime([None], utc=True)", [None]),
    ("pd.to_timedelta(['90min', None, '1D'])", ["0 days 01:30:00", None, "1 days 00:00:00"]),
    ("pd.PeriodIndex(['2031-03', None], freq='M')", ["2031-03", None]),
    ("pd.interval_range(0, 1)", ["(0, 1]"]),
    (
        "[decimal.Decimal('1.10'), np.dtype('int8'), {3}, b'x', pd.NaT]",
        ["1.10", "int8", "{3}", "b'x'", None],
    ),
    (
        "[[1, np.nan], {1: dt.date(2031, 3, 4)}, np.arange(2)]",
        [[1, None], {"1": "2031-03-04"}, [0, 1]],
    ),
    ("[[1, 2], [3, 4]]", [[1, 2], [3, 4]]),
    ("[]", []),
]


@pytest.mark.parametrize(("column", "expected"), COLUMNS, ids=[row[0][:40] for row in COLUMNS])
def test_a_pandas_column_is_converted_to_json(each_venv_server, column, expected):
    outcome = each_venv_server.run(f"{PRELUDE}pd.DataFrame({{'c': {column}}})")
    assert (json.dumps(outcome.main["data"]), outcome.stderr) == (json.dumps({"c": expected}), "")
    assert outcome.main["html"].startswith("<div>")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("[0, 1.5, None]", ["0.0", "1.5", "nan"]),
        ("['a', 'a', 'a.1']", ["a", "a.2", "a.1"]),
        ("[1, '1', True]", ["1", "1.1", "True"]),
        (
            "pd.date_range('2031-03-04', periods=3)[:1].repeat(3)",
            ["2031-03-04T00:00:00" + n for n in ("", ".1", ".2")],
        ),
        (
            "pd.MultiIndex.from_tuples([('a', 1), ('a', 2), ('b', 1)])",
            ["('a', 1)", "('a', 2)", "('b', 1)"],
        ),
    ],
)
def test_column_labels_become_distinct_strings(each_venv_server, labels, expected):
    outcome = each_venv_server.run(f"{PRELUDE}pd.DataFrame([[1, 2, 3]], ['index'], {labels})")
    assert outcome.main["data"] == dict(zip(expected, [[1], [2], [3]], strict=True))


def test_arrow_and_polars_frames_have_data(shared_server):
    table = (
        "import pyarrow as pa, polars as pl\n"
        "table = pa.table({'n': [1, None], 'x': [np.nan, 0.5], 'at': [dt.datetime(2031, 3, 4), None],"
        " 'l': [[1], None], 's': [{'a': 1}, None], 'd': [decimal.Decimal('1.5'), None]})\n"
    )
    for frame in ("pl.from_arrow(table)", "table.to_pandas(types_mapper=pd.ArrowDtype)"):
        assert shared_server.run(PRELUDE + table + frame).main["data"] == {
            "n": [1, None],
            "x": [None, 0.5],
            "at": ["2031-03-04T00:00:00", None],
            "l": [[1], None],
            "s": [{"a": 1}, None],
            "d": ["1.5", None],
        }


@pytest.mark.release_only
def test_a_million_rows_are_all_there(python):
    code = "n = np.arange(10**6); pd.DataFrame({'n': n, 'x': n / 8, 'at': n.astype('M8[s]')})"
    data = python.run(PRELUDE + code).main["data"]
    assert (data["n"], data["x"]) == (list(range(10**6)), [n / 8 for n in range(10**6)])
    assert (len(data["at"]), data["at"][-1]) == (10**6, "1970-01-12T13:46:39")


def test_past_the_limit_the_field_is_left_out_and_stderr_says_so(build):
    with checked_server(build, "--max-data-mb", "1") as server:
        for code, key in [
            ("['x' * 2**20]", "json"),
            ("pd.DataFrame({'a': range(100_000), 'b': range(100_000)})", "data"),
            ("pd.DataFrame({'a': range(10**6)})", "data"),
        ]:
            outcome = server.run(PRELUDE + code)
            assert outcome.text
            assert key not in outcome.main
            assert outcome.stderr == (
                f"cellrun: {key} is left out of this result:"
                " it is over 1 MiB, which --max-data-mb can raise\n"
            )
        assert len(server.run("pd.DataFrame({'a': range(100_000)})").main["data"]["a"]) == 100_000


REPRS = {
    "text": ("__repr__", "'t'"),
    "html": ("_repr_html_", "'h'"),
    "data": ("_repr_e2b_data_", "{'a': [1]}"),
    "chart": ("_repr_e2b_chart_", "{'type': 'unknown'}"),
}


@pytest.mark.parametrize("broken", REPRS)
def test_a_failing_repr_omits_only_its_own_field(each_venv_server, broken):
    methods = [
        f"  def {name}(self): return {'1 / 0' if key == broken else value}\n"
        for key, (name, value) in REPRS.items()
    ]
    outcome = each_venv_server.run(f"class A:\n{''.join(methods)}A()")
    assert outcome.error is None
    assert outcome.main.keys() & REPRS.keys() == REPRS.keys() - {broken}
    assert outcome.stderr.endswith("left out of this result: ZeroDivisionError: division by zero\n")
    assert outcome.stderr.count("\n") == 1
    assert broken in outcome.stderr.split()[1]


def test_only_the_bundle_value_that_cannot_be_encoded_is_omitted(shared_server):
    outcome = shared_server.run(
        "x = []; x += [x]; display({'a/b': x, 'text/plain': 't'}, raw=True)"
    )
    assert (outcome.results[0]["text"], outcome.results[0]["extra"]) == ("t", {})
    assert "a/b is left out" in outcome.stderr


def test_an_object_that_has_every_attribute_gets_no_extra_fields(shared_server):
    outcome = shared_server.run("from unittest.mock import Mock; Mock()")
    assert outcome.main.keys() == {"type", "is_main_result", "text", "extra"}


def png_size(result):
    return struct.unpack(">II", base64.b64decode(result["png"])[16:24])


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("image", 1),
        ("image.show()", 1),
        ("image.save('a.jpg')", 1),
        ("image.convert('CMYK')", 1),
        ("image.convert('F').show()", 1),
        ("import io; image.save(io.BytesIO(), 'PNG')", 0),
    ],
)
def test_a_pillow_image_gives_a_png(each_venv_server, code, count):
    outcome = each_venv_server.run(
        f"from PIL import Image\nimage = Image.new('RGB', (3, 2))\n{code}"
    )
    assert ([png_size(result) for result in outcome.results], outcome.stderr) == (
        [(3, 2)] * count,
        "",
    )


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        ("np.int32([[0, 1000, 65535]])", [0, 1000, 65535]),
        ("np.float32([[0, 0.2, 1]])", [0, 51, 255]),
    ],
)
def test_images_with_more_than_8_bits_are_not_clipped(shared_server, pixels, expected):
    result = shared_server.run(f"{PRELUDE}from PIL import Image; Image.fromarray({pixels})").main
    image = PIL.Image.open(io.BytesIO(base64.b64decode(result["png"])))
    assert [image.getpixel((x, 0)) for x in range(3)] == expected


FIGURE = "import matplotlib, matplotlib.pyplot as plt\nfig, ax = plt.subplots(dpi=30{})\nax.plot([1, 3])\n"


@pytest.mark.release_only
@pytest.mark.parametrize("layout", ["", ", layout='constrained'"], ids=["plain", "constrained"])
@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("pass", 1),
        ("fig", 1),
        ("plt.show(); fig", 1),
        ("plt.savefig('a.png'); plt.close()", 1),
        ("plt.savefig('a.png', dpi=50, bbox_inches='tight'); plt.show()", 1),
        ("fig.savefig('a'); fig.savefig('a.pdf'); fig.savefig('b.PNG')", 1),
        ("import pathlib; fig.savefig(pathlib.Path('a.png')); plt.close()", 1),
        (
            "import io; fig.savefig(io.BytesIO()); fig.savefig('a.svg'); fig.savefig('a.jpg'); plt.close()",
            0,
        ),
        ("plt.savefig('a.png'); plt.title('changed'); plt.show()", 2),
        ("plt.savefig('a.png'); ax.get_xticklabels()[2].set_rotation(45)", 2),
        ("display(fig); ax.lines[0].set_color('red'); fig.canvas.draw(); display(fig)", 2),
        ("display(fig); ax.lines[0].remove(); ax.plot([2, 1]);", 2),
        ("matplotlib.use('Agg'); plt.show()", 1),
        ("plt.switch_backend('agg'); plt.show()", 1),
    ],
)
def test_a_figure_is_shown_once_unless_it_changes(each_venv_server, layout, code, count):
    outcome = each_venv_server.run(FIGURE.format(layout) + code)
    assert (len(outcome.results), outcome.error, outcome.stderr) == (count, None, "")
    for result in outcome.results:
        assert result["text"].startswith("<Figure")
        assert (png_size(result) > (9, 9), result["chart"]["type"], result["extra"]) == (
            True,
            "line",
            {},
        )


def test_savefig_gives_the_file_itself_and_a_later_cell_can_show_it_again(python, shared_server):
    (saved,) = python.run(FIGURE.format("") + "fig.savefig('it.png', dpi=41)").results
    assert base64.b64decode(saved["png"]) == (shared_server.cwd / "it.png").read_bytes()
    assert python.run("fig").main["chart"] == saved["chart"]


def test_a_figure_made_without_pyplot_gives_a_result(python):
    code = "from matplotlib.figure import Figure\nf = Figure(dpi=30); f.subplots().plot([1, 2]); f"
    assert python.run(code).main.keys() >= {"text", "png", "chart"}


def test_no_library_is_imported_before_the_user_does(python):
    python.run("[{'a': 1}, object()]")
    code = "import sys; [m for m in ('numpy', 'pandas', 'matplotlib', 'PIL', 'zmq', 'ipykernel') if m in sys.modules]"
    assert python.run(code).main["json"] == []


def test_results_work_with_no_library_installed(build, tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    for entry in Path(pytest.__file__).parent.parent.iterdir():
        if entry.name not in ("numpy", "pandas", "matplotlib", "PIL", "polars", "comm"):
            (packages / entry.name).symlink_to(entry)
    with checked_server(build, "--python", tmp_path / "bin/python") as server:
        assert server.run("import numpy").error["name"] == "ModuleNotFoundError"
        outcome = server.run("import datetime; {1: [datetime.date(2031, 3, 4)]}")
        assert (outcome.main["json"], outcome.stderr) == ({"1": ["2031-03-04"]}, "")
