"""Tests that large collections, which the kernel formats in C, get IPython's text and right JSON."""

import json

import pytest

# Defines `compare(value)`, which checks the kernel's text against IPython's, and `calls(value)`,
# which returns how many Python functions the kernel calls to format a value.
PRELUDE = """
import collections, datetime, decimal, random, sys
import numpy as np
from IPython.lib.pretty import pretty
formatter = get_ipython().display_formatter

def compare(value):
    ours, theirs = formatter.formatters['text/plain'](value), pretty(value, max_seq_length=0)
    assert ours == theirs, f'{value!r} gives\\n{ours}\\nin place of\\n{theirs}'

def calls(value):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    formatter.format(value)
    sys.setprofile(None)
    return events.count('call')
"""

RANDOM_VALUES = """
def scalar():
    return random.choice([
        random.randrange(-9, 10 ** random.randrange(1, 25)),
        random.random() * 10.0 ** random.randrange(-8, 20),
        random.randrange(99),
        ''.join(random.choices("ab '\\"\\\\\\n\\u2028é語😀\\ud800", k=random.randrange(6))),
        random.choice('xé') * random.randrange(random.choice([10, 90])),
        random.choice([None, True, -0.0, float('inf'), b'a', 2j, datetime.date(2031, 3, 4)]),
    ])

def key(depth):
    if depth == 0 or random.random() < 0.7:
        return scalar()
    return random.choice([tuple, frozenset])(key(depth - 1) for _ in range(random.randrange(4)))

def value(depth):
    if depth == 0 or random.random() < 0.25:
        return scalar()
    size = range(random.choice([0, 1, 1, 2, 2, 3, 6]))
    kind = random.choice([list, list, tuple, set, dict, dict, collections.deque, 'other'])
    if kind is set:
        return {key(2) for _ in size}
    if kind not in (dict, 'other'):
        return kind(value(depth - 1) for _ in size)
    entries = {key(2): value(depth - 1) for _ in size}
    if kind is dict:
        return entries
    return random.choice([
        collections.OrderedDict(entries),
        collections.defaultdict(list, entries),
        collections.Counter(dict.fromkeys(entries, 3)),
    ])

random.seed(1)
for _ in range(3000):
    compare(value(random.randrange(1, 5)))
"""


def run(server, code):
    context = server.new_context()
    outcome = context.run(PRELUDE + code)
    context.delete()
    assert outcome.error is None, outcome.error["value"]
    return outcome


def test_random_values_get_ipythons_text(each_venv_server):
    run(each_venv_server, RANDOM_VALUES)


def test_lines_break_at_the_same_column_as_in_ipython(shared_server):
    code = """
for n in range(55, 82):
    word = 'é' * n
    for inner in ([word, 1], (1, word), {word: (1, 2)}, {(1, 2): word}, {(1, 2): [word, 3, 4]}):
        for value in (inner, [inner], [inner, 0], [0, (inner,)], {'key': inner, 0: 0}):
            compare(value)
"""
    run(shared_server, code)


def test_cycles_deep_nesting_and_custom_objects_get_ipythons_text(shared_server):
    code = """
cycle = list(range(50)); cycle.append({'again': cycle})
deep = []
for _ in range(150): deep = [deep, 1]
class Tall(int):
    def __repr__(self): return 'two\\nlines'
class Fancy(float):
    def _repr_pretty_(self, printer, cycle): printer.text('fancy')
class Row(list): pass
for value in (cycle, deep, [Tall(), 1], [Fancy()], Row(range(50)), [np.float64(1), np.int8(2)] * 9,
              collections.deque(range(50), 60), collections.defaultdict(lambda: 0, a=1), [object]):
    compare(value)
"""
    run(shared_server, code)


@pytest.mark.parametrize(
    ("setting", "text"),
    [
        ("%precision 1", "[255, 0.2]"),
        ("plain.for_type(int, lambda n, printer, cycle: printer.text(hex(n)))", "[0xff, 0.25]"),
        ("plain.for_type(float, lambda n, printer, cycle: printer.text('f'))", "[255, f]"),
        ("plain.max_width = 5", "[255,\n 0.25]"),
        ("plain.max_seq_length = 1", "[255, ...]"),
    ],
)
def test_the_formatters_settings_apply_to_collections(python, setting, text):
    code = f"plain = get_ipython().display_formatter.formatters['text/plain']\n{setting}\n"
    assert python.run(code + "[255, 0.25]").text == text


@pytest.mark.parametrize(
    "value",
    [
        "list(range(N))",
        "tuple(n / 7 for n in range(N))",
        "{str(n) for n in range(N)}",
        "{n: str(n) for n in range(N)}",
        "{n / 2: None for n in range(N)} | {'total': True}",
        "{(n, 'a'): list(range(n % 40)) for n in range(N)}",
        "[{'id': n, 'rows': [(n, 0.5)] * 12} for n in range(N)]",
        "collections.Counter(range(N))",
        "collections.defaultdict(list, {str(n): [n] for n in range(N)})",
    ],
)
def test_no_python_function_is_called_for_each_item(each_venv_server, value):
    assert int(run(each_venv_server, f"N = 5000\ncalls({value})").text) < 2500


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("{-1: 0, 10**20: 0, 0.5: 0, 1e-7: 0}", ["-1", str(10**20), "0.5", "1e-07"]),
        ("{(1, 'é\"', (2.0,)): 0, (): 0, 'a': 0}", ["(1, 'é\"', (2.0,))", "()", "a"]),
        ("{float('inf'): 0, True: 0, (np.int8(1),): 0}", ["inf", "true", "(1,)"]),
        ("collections.Counter([2, 1, 1])", ["2", "1"]),
        ("{1: 0, '1': 0}", None),
        ("{'(1,)': 0, (1,): 0}", None),
        ("{float('nan'): 0, float('nan'): 0}", None),
    ],
)
def test_keys_that_are_not_strings(shared_server, value, expected):
    result = run(shared_server, value).main
    assert (list(result["json"]) if "json" in result else None) == expected, json.dumps(result)


@pytest.mark.parametrize(
    "item", ["Pair(n, 'é')", "Row(n)", "Colour.RED", "uuid.UUID(int=n)", "pathlib.Path(str(n))"]
)
def test_records_get_ipythons_text_without_its_printer(each_venv_server, item):
    code = f"""
import dataclasses, enum, pathlib, uuid
from cellrun_kernel.results import plain_text
Pair = collections.namedtuple('Pair', 'left right')
Row = dataclasses.make_dataclass('Row', ['value'])
Colour = enum.Enum('Colour', 'RED')
compare([Row(np.eye(2)), Pair(np.eye(2), 1)])
plain_text._format_with_ipython = None
for size in (1, 3, 40):
    items = [{item} for n in range(size)]
    compare(items), compare({{'key': items, 'first': items[0]}})
"""
    run(each_venv_server, code)
