"""The rules that need no build: what only refuses, and which sizes a comparison suggests."""

import signal

import pytest

from parity.core.model.reach import Comparison
from parity.judge.refusals import is_deliberate_end
from parity.ports.reach.suggestions import suggestions
from parity.ports.reach.unreached import worth_naming


@pytest.mark.parametrize(
    ("code", "is_named"),
    [
        ('throw std::runtime_error("bad; size");', False),
        ('fprintf(stderr, "bad");\nexit(EXIT_FAILURE);', False),
        ('perror("bad");\nfree(p);\nreturn 1;', False),
        ('perror("bad");\ngoto done;', False),
        ("goto done;", True),
        ("return -1;", False),
        ("return Status::kInvalidArgument;", False),
        ('default: TORCH_CHECK(false, "no");', False),
        ("} else {", False),
        ("return sum;", True),
        ("return squared_error;", True),
        ("return checksum(x, n);", True),
        ("update_checksum(x, n);", True),
        ("out[i] = 0;\nreturn false;", True),
        ("case 2: y = x * x;", True),
    ],
)
def test_only_lines_that_do_more_than_refuse_are_named(tmp_path, code, is_named):
    (file := tmp_path / "kernel.h").write_text(code)
    numbers = list(range(1, code.count("\n") + 2))
    assert list(worth_naming(file, numbers, ran=())) == (numbers if is_named else [])


def test_a_refusal_may_have_lines_without_an_instruction(tmp_path):
    (file := tmp_path / "kernel.h").write_text(
        'if (bad) {\n  puts("bad");\n  return;\n}\nif (odd)\n  y = 1;\nthrow Done();'
    )
    assert list(worth_naming(file, [2, 6], ran=[1, 5, 7])) == [6]


@pytest.mark.parametrize(
    ("has_constant", "operands", "wanted"),
    [
        (True, (500, 30), {"rows": 4, "n": 501}),
        (True, (6000, 120), {"rows": 201, "n": 30}),  # rows * n
        (True, (0, 6), {"rows": 4, "n": 48}),  # n % 24
        (False, (29, 700), {"rows": 4, "n": 701}),  # a counter, and a limit that is a member
    ],
)
def test_a_comparison_suggests_sizes_on_its_other_side(has_constant, operands, wanted):
    found = suggestions({"rows": 4, "n": 30}, [Comparison(0, has_constant, (operands,))])
    assert wanted in [sizes for _, sizes in found]


@pytest.mark.parametrize(
    ("status", "output", "is_deliberate"),
    [
        (1, "n must be even\n", True),
        (-signal.SIGABRT, "python: /a/k.c:3: f: Assertion `n % 2 == 0' failed.\n", True),
        (-signal.SIGABRT, "python: malloc.c:26: sysmalloc: Assertion `old' failed.\n", False),
        (-signal.SIGABRT, "/usr/include/c++/12/vector:1: at: Assertion '__n < 2' failed.\n", False),
        (-signal.SIGABRT, "free(): invalid pointer\n", False),
        (-signal.SIGABRT, "/a/k.c:3: GGML_ASSERT(n % 2 == 0) failed\n", True),
        (-signal.SIGABRT, "assert failed: n % 8 == 0\n", True),
        (-signal.SIGABRT, "check failed, retrying\ndouble free or corruption (out)\n", False),
        (-signal.SIGABRT, "terminate called after throwing\n  what():  check failed\n", False),
        (-signal.SIGABRT, "", False),
        (-signal.SIGSEGV, "", False),
        (1, "==1==ERROR: AddressSanitizer: heap-buffer-overflow\n", False),
        (0, "", False),
    ],
)
def test_only_the_ports_own_exit_or_assert_is_a_refusal(status, output, is_deliberate):
    assert is_deliberate_end(status, output) == is_deliberate
