"""One corpus goes through the judge and through the replay's comparer, which must agree on it."""

import math
import re
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest
import torch

from parity.core.model.case import Checks
from parity.core.model.mismatch import Inexact
from parity.core.model.observation import Observation, Outcome
from parity.core.values import snapshot
from parity.core.values.crossing import Block, Single, Struct
from parity.core.values.snapshot import DTYPE_CODES, Snapshot
from parity.core.values.tensors import map_leaves
from parity.judge.allowances import allowances
from parity.judge.budget import Budget
from parity.judge.compare import compare_step, misplaced_tensors
from parity.judge.doubt import plainly
from parity.judge.dtypes import dtype_of
from parity.judge.forms import _shaped_as
from parity.judge.memory import overruns
from parity.ports.record.case_file import CaseFile
from parity.ports.record.expectations import expected_value

pytestmark = pytest.mark.slow
CPP = Path(__file__).parents[1] / "cpp"
INF, NAN = math.inf, math.nan
FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64
PART = 60_000  # elements, in the place of a million


@dataclass(frozen=True)
class Pair:
    python: Any
    cpp: Any
    rounded: Any = None  # Python's value in a run with random rounding
    checks: Checks = field(default_factory=Checks)
    group: str = "output"  # of an observation
    is_buffer: bool = False
    python_also: dict = field(default_factory=dict)  # further fields of the observations
    cpp_also: dict = field(default_factory=dict)

    @property
    def path(self):
        return ("output",) if self.group == "output" else (self.group, "w")

    def observed(self, value, **others):
        value = map_leaves(value, frozen)
        return Observation(
            **{self.group: value if self.group == "output" else {"w": value}}, **others
        )


def frozen(value):
    return Snapshot.of(value, may_spool=True) if torch.is_tensor(value) else value


def block(values, dtype):
    return Block(Snapshot.of(torch.tensor(values, dtype=dtype)).data)


def with_item(values, index, value):
    changed = values.clone()
    changed.view(-1)[index] = value
    return changed


def drawn_pairs():
    """Errors around the budget, in tensors whose elements have sizes far apart."""
    generator = torch.Generator().manual_seed(0)

    def pick(*choices):
        return choices[torch.randint(len(choices), (), generator=generator)]

    def moved(values, eps, share):
        chosen = torch.rand(values.shape, generator=generator) < share
        errors = eps * chosen * torch.randn(values.shape, generator=generator, dtype=torch.float64)
        return (values * (1 + errors)).to(values.dtype)

    for number in range(400):
        shape = (
            pick((), (3,), (50,), (12, 16), (200, 9), (3, 200), (9000,)) if number else (300, 300)
        )
        dtype = pick(*FLOATS) if number else torch.float32
        eps = torch.finfo(dtype).eps * (4000 if dtype == torch.float64 else 1)
        sizes = 10 ** (pick(0, 0, 2) * torch.randn(pick(shape, shape[-1:]), generator=generator))
        python = (sizes * torch.randn(shape, generator=generator, dtype=dtype)).to(dtype)
        python = python * (torch.rand(shape, generator=generator) < pick(1, 1, 0.6))
        yield Pair(
            python,
            moved(python, pick(1, 4, 16, 64) * eps, pick(0.01, 0.3, 1)),
            pick(None, moved(python, 4 * eps, pick(0.05, 0.5, 1))),
            pick(*[Checks()] * 7, Checks(rtol=20 * eps), Checks(rtol=0, atol=eps)),
            pick("output", "output", "buffers", "param_grad"),
        )


def corpus():
    x, ones = torch.linspace(1, 2, 100), torch.ones(1000)
    unstable = with_item(x, 5, INF)
    mask = torch.cat([torch.full((600,), -1e9), torch.ones(400)])
    vector, whole = [n + 0.1 for n in range(8)], list(range(8))
    exact, tight = Checks(rtol=0, atol=0), Checks(rtol=0)
    mixed = "Expected all tensors to be on the same device"
    agreeing = {
        "an unstable element that overflows": Pair(x, with_item(x, 5, INF), unstable),
        "an unstable element that is NaN": Pair(x, with_item(x, 5, NAN), unstable),
        "an unstable number that overflows": Pair(1.5, INF, INF),
        "NaN and infinity": Pair(torch.tensor([NAN, INF, 0.0]), torch.tensor([-NAN, INF, -0.0])),
        "a number within its budget": Pair(0.1, 0.1 + 1e-14),
        "a float of C++": Pair(0.1, Single(0.10000000149)),
        "a vector within its budget": Pair(vector, [n * (1 + 1e-14) for n in vector]),
        "an integer against an equal float": Pair([3, True], [3.0, 1]),
        "an integer of 70 bits against a double": Pair(2**70, 2.0**70),
        "a long integer in a buffer": Pair(2**53 + 1, torch.tensor([2**53 + 1]), is_buffer=True),
        "a buffer of another shape": Pair(x.view(4, 25), x, is_buffer=True),
        "a sequence of integers": Pair(torch.arange(3.0), block([0, 1, 2], torch.int32)),
        "no gradient against zeros": Pair(None, torch.zeros(2), group="param_grad"),
        "keys in another order": Pair({"a": 1, 2: "b"}, {2: "b", "a": 1}),
        "two refusals": Pair(None, None, python_also={"error": "a"}, cpp_also={"error": "b"}),
    }
    for dtype in FLOATS[:3]:
        values = [0.1, 1e-7, -1e5, 1e39, 1e-40]
        rounded = torch.tensor(values, dtype=torch.float64).to(dtype)
        agreeing[f"doubles for {dtype}"] = Pair(rounded, block(values, torch.float64), checks=exact)
    for dtype in DTYPE_CODES.keys() - {torch.complex32}:
        pair = [torch.ones(3, dtype=dtype), torch.ones(0, 2, dtype=dtype)]
        agreeing[f"equal tensors of {dtype}"] = Pair(pair, pair)
    differing = {
        "an unstable element with another value": Pair(x, with_item(x, 5, 1.5), unstable),
        "an unstable number with another value": Pair(1.5, 1.6, INF),
        "infinity beside an unstable element": Pair(x, with_item(x, 6, INF), unstable),
        "one error among exact values": Pair(ones, with_item(ones, 7, 1 + 1e-5)),
        "small values beside a mask": Pair(mask, torch.where(mask > 0, 1.001, mask)),
        "integers against rounded floats": Pair(whole, [n * (1 + 1e-15) for n in whole]),
        "NaN for a number": Pair(1.0, NAN),
        "a number beyond its budget": Pair(0.1, 0.1 + 1e-9),
        "a small number in the state": Pair(1e-6, 1e-6 + 1e-9, checks=tight, group="buffers"),
        "just over a tolerance": Pair(torch.zeros(1), torch.tensor([0.1]), checks=Checks(0, 0.1)),
        "NaN under any tolerance": Pair(x, with_item(x, 0, NAN), checks=Checks(atol=INF)),
        "a vector against integers": Pair([n + 1e-14 for n in range(1, 9)], list(range(1, 9))),
        "a vector against a tensor": Pair(vector, torch.tensor(vector, dtype=torch.float64)),
        "a vector against strings": Pair(vector, ["a"] * 8),
        "an integer beyond 64 bits": Pair(2**64 + 5, 2**64 - 1),
        "an integer that no double holds": Pair(2**70 + 1, 2.0**70),
        "another long integer in a buffer": Pair(2**53, torch.tensor([2**53 + 1]), is_buffer=True),
        "a buffer of another dtype": Pair(x, x.double(), is_buffer=True),
        "integers in a buffer": Pair(
            [n + 1e-14 for n in range(1, 9)], torch.arange(1, 9), is_buffer=True
        ),
        "another dtype": Pair(x, x.double()),
        "another shape": Pair(x, x.view(1, -1)),
        "integers under a tolerance": Pair(torch.tensor(1), torch.tensor(2), checks=Checks(atol=5)),
        "a missing gradient": Pair(x, None, group="param_grad"),
        "a further gradient": Pair(None, x, group="param_grad"),
        "a further field": Pair({"a": 1}, Struct(a=1, b=2)),
        "a missing key": Pair({"a": 1, "b": None}, {"a": 1}),
        "a longer list": Pair([1], [1, 1]),
        "nothing for zero": Pair(0, None),
        "another string": Pair("a", "a\0"),
        "a refusal of C++": Pair(1, None, cpp_also={"error": "no"}),
        "a refusal of Python": Pair(None, 1, python_also={"error": "no"}),
        "a refused backward pass": Pair(x, x, cpp_also={"backward_error": "no"}),
        "a refusal for the wrong reason": Pair(
            None, None, python_also={"error": "no"}, cpp_also={"error": mixed}
        ),
        "an overrun before a shared refusal": Pair(
            None,
            None,
            python_also={"error": "a"},
            cpp_also={"error": "b", "overruns": [["x", 0, 4]]},
        ),
    }
    return agreeing, differing


AGREEING, DIFFERING = corpus()


def outcome_of(pair):
    python, cpp = (
        pair.observed(pair.python, **pair.python_also),
        pair.observed(pair.cpp, **pair.cpp_also),
    )
    if pair.is_buffer or isinstance(cpp.output, Block):
        cpp.output = _shaped_as(cpp.output, python.output)
    return Outcome(None, python, cpp, 0)


def judged(pair):
    """Returns the budgets that the judge finds spent. They are infinite if no budget applies."""
    outcome, budgets = outcome_of(pair), 0.0
    python, cpp = outcome.python, outcome.cpp
    found = [
        *misplaced_tensors(python, cpp),
        *overruns(cpp),
        *compare_step(python, cpp, (), pair.checks),
    ]
    for mismatch in found:
        if not isinstance(mismatch.fact, Inexact):
            return INF
        ours, theirs = python.at(mismatch.path), cpp.at(mismatch.path)
        budget = Budget(
            ours, theirs, dtype_of(ours, theirs), mismatch.is_of_gradient, None, mismatch.tolerances
        )
        if pair.rounded is not None:
            budget.add_run(pair.observed(pair.rounded).at(mismatch.path))
        budget.is_final = True
        budgets = max(budgets, budget.usage().budgets)
    return budgets


def answer_in(file, value):
    """Stores a value of C++ as comparer_driver.cpp reads it."""
    if isinstance(value, Snapshot):
        return file.tensor(value, None) | ({"is_block": True} if isinstance(value, Block) else {})
    if isinstance(value, dict):
        items = {"map": [answer_in(file, part) for item in value.items() for part in item]}
        return items | ({"is_struct": True} if isinstance(value, Struct) else {})
    if isinstance(value, list):
        return [answer_in(file, item) for item in value]
    return file.plain(value)


def record(pair, path):
    def replay(indices, around=plainly, backward=True):
        if around is plainly:
            yield 0, outcome.python
        elif pair.rounded is not None:
            yield 0, pair.observed(pair.rounded)

    outcome, file = outcome_of(pair), CaseFile()
    allowed = allowances({0: outcome}, pair.checks, replay, "cpu")
    value = expected_value(file, outcome, allowed, pair.path)
    expected = {"name": pair.group, "at": pair.path, "value": value}
    if pair.is_buffer:
        expected["is_buffer"] = True
    if pair.group == "param_grad":
        expected["is_gradient"] = True
    answer = {pair.group: getattr(pair.observed(pair.cpp), pair.group), **pair.cpp_also}
    step = {"expect": [expected], **pair.python_also}
    file.save(path, {"settings": {"folder": "."}, "step": step, "answer": answer_in(file, answer)})
    return path


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    """Builds the replay's comparer, and returns a function that gives its line for each file."""
    program = tmp_path_factory.mktemp("comparer") / "driver"
    parts = [*sorted(CPP.glob("core/*.cpp")), *CPP.glob("plain/*.cpp")]
    command = ["c++", "-std=c++20", "-w", "-DPARITY_NO_TORCH", f"-I{CPP}", f"-I{CPP / 'include'}"]
    driver = Path(__file__).with_name("comparer_driver.cpp")
    subprocess.run(
        [*command, *(f"-include{part}" for part in parts), driver, "-o", program], check=True
    )

    def lines(*files):
        done = subprocess.run([program, *files], capture_output=True, check=True)
        return done.stdout.decode().splitlines()

    return lines


@pytest.mark.parametrize("name", sorted([*AGREEING, *DIFFERING]))
def test_both_give_the_right_verdict(compare, tmp_path, name):
    pair = (AGREEING | DIFFERING)[name]
    [line] = compare(record(pair, tmp_path / "case"))
    assert (judged(pair) > 1) == (name in DIFFERING)
    assert line.startswith("differs" if name in DIFFERING else "agrees"), line


def test_both_find_the_same_budgets_spent(compare, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_PART", PART)
    pairs = list(drawn_pairs())
    # The first part of this one would water down the errors of the second.
    large = torch.ones(900, 100)
    errors = torch.where(torch.arange(90_000).view_as(large) < PART, 2e-7, 3e-6)
    pairs.append(Pair(large, large + errors))
    lines = compare(*(record(pair, tmp_path / str(number)) for number, pair in enumerate(pairs)))
    for number, (pair, line) in enumerate(zip(pairs, lines, strict=True)):
        budgets = judged(pair)
        assert line.startswith("differs" if budgets > 1 else "agrees"), (number, budgets, line)
        if 1 < budgets < INF:
            shown = float(re.search(r"\((\S+) budgets\)", line)[1])
            assert shown == pytest.approx(budgets, rel=0.01), number
    assert 100 < lines.count("agrees") < 300


@pytest.mark.parametrize(("value", "verdict"), [(INF, "agrees"), (1.3, "agrees"), (50, "differs")])
def test_an_older_file_bounds_an_unstable_element_by_the_largest_value(
    compare, tmp_path, monkeypatch, value, verdict
):
    def as_released(budget):
        allowance = measure(budget)
        allowance.noise[allowance.unstable] = INF
        return replace(allowance, unstable=None, pooling=None)

    measure, x = Budget.allowance, torch.linspace(1, 2, 100)
    monkeypatch.setattr(Budget, "allowance", as_released)
    pair = Pair(x, with_item(x, 5, value), with_item(x, 5, INF))
    assert compare(record(pair, tmp_path / "case"))[0].startswith(verdict)


def test_the_hash_is_right_at_each_length(compare, tmp_path):
    tensors = [torch.arange(length, dtype=torch.uint8) for length in range(200)]
    assert compare(record(Pair(tensors, tensors), tmp_path / "case")) == ["agrees"]


def test_no_changed_byte_lets_a_wrong_port_pass(compare, tmp_path):
    x = torch.tensor([1.0, 2.0])
    data = record(Pair(x, x * 1.001), tmp_path / "case").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    places = [*range(start, len(data)), data.index(b'worst\\": ') + 9]
    for place in places:
        changed = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        (tmp_path / str(place)).write_bytes(changed)
    lines = compare(*(tmp_path / str(place) for place in places))
    assert all(line.startswith("refused: it is damaged") for line in lines), lines
