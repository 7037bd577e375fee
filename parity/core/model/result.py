"""What a check found. docs/formats.md describes each field."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

Status = Literal[
    "agree",
    "unproven",
    "differ",
    "crash",
    "timeout",
    "build_error",
    "absent",
    "error",
    "skipped",  # only in the results of older releases
]
# The judge's rules that let a mismatch pass. docs/verdicts.md describes each.
Excuse = Literal[
    "rounding",
    "random_draws",
    "no_gradients",
    "uninitialised_memory",
    "consequence",
    "retried",
    "normalized",
    "late_refusal",
    "ill_typed",
    "inherited",
    "stateful_original",
    "unsupported",
    "undefined",
    "kink",
    "tie",
    "coarse",
    "negligible",
]
# The kinds of finding that `allow` can waive. All but the last two are the names of checks.
Waiver = Literal[
    "repeat",
    "aliasing",
    "threads",
    "layers",
    "constants",
    "distribution",
    "seeds",
    "second_derivative",
    "opcheck",
    "layout",
    "size",
    "values",
    "nonfinite",
    "dtype",
    "stale",
    "unproven",
]
Aspect = Literal["output", "input_grad", "param_grad", "state", "init", "names", "refusal"]
Kind = Literal["silent", "crash", "refusal", "by_design", "missing_check", "faulty_case"]
Severity = Literal["high", "medium", "low", ""]  # empty in the results of older releases
Fact = Literal[
    "values", "unequal", "one_sided", "raised", "lost", "local_error", "hazard", "remark", ""
]
Standing = Literal["agrees", "other_layout", "not_seen", "first", "differs", "outlier"]

SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")
GONE = "assumed, but no longer shows: "  # starts a note
FAILURES: tuple[Status, ...] = ("differ", "crash", "timeout")


@dataclass(frozen=True)
class Cause:
    """The part of a known difference that results carry with them."""

    id: str
    kind: Kind
    text: str
    is_inherited: bool = False  # it lies in torch::nn::Module, whose row alone it marks
    severity: Severity = ""


@dataclass(frozen=True)
class Diagnosis:
    """A change to Python that makes it do what C++ does."""

    text: str
    proven: bool  # with it, every call agrees, and a fresh one too


@dataclass(frozen=True)
class Difference:
    aspect: Aspect
    where: str
    detail: str
    call: str = ""
    mode: str = "eval"
    cpp_call: str = ""
    dtype: str = ""
    python_raises: bool = False
    is_fatal: bool = False  # a side crashed or timed out
    cause: Cause | None = None
    case: str = ""  # the text of a case or of an input that shows it
    is_of_module: bool = False  # so that its mode matters
    # The value at each step, in Python and in C++. None stands for one that is not finite.
    curves: tuple[Sequence[float | None], ...] = field(default=(), hash=False)
    side: str = ""  # that raised, crashed or timed out
    budgets: float | None = None  # of rounding, that it used
    symptom: str = ""  # what stays the same when the call gets other sizes and numbers
    python_line: str | None = None  # as `file:line`
    cpp_line: str | None = None
    other_cpp_line: str | None = None  # where the second thread of a race or a barrier is
    diagnosis: Diagnosis | None = None
    variation: str = ""  # how its call was derived from one of the user's
    # What `detail` puts into words: the form of the mismatch, each side's value, and the text of
    # an exception or the way in which a side died.
    fact: Fact = ""
    python_value: str = ""
    cpp_value: str = ""
    error: str = ""
    check: str = ""  # that found it, unless one of the case's own calls did
    excuse: str = ""  # why it does not count: an excuse, or `allow`


@dataclass(frozen=True)
class Layer:
    """One call of a Python submodule, and how well C++ reproduces its output."""

    name: str
    type: str
    standing: Standing
    error: float | None = None  # its local error
    finished: int = 0  # its place in the order of completion


@dataclass(frozen=True)
class Result:
    id: str
    api: str
    device: str
    status: Status
    expected: bool = False
    samples: int = 0
    differences: tuple[Difference, ...] = ()
    distinct_samples: int = 0
    proving_samples: int = 0
    differing_samples: int = 0
    message: str = ""
    notes: tuple[str, ...] = ()
    missing_options: tuple[str, ...] = ()
    inexpressible: tuple[str, ...] = ()
    unexercised_options: tuple[str, ...] = ()
    source: str = "user"
    test: str = ""
    api_cases: int = 1
    aspects: tuple[str, ...] = ()  # in which there was something to compare
    draws: int = 0
    valid_draws: int = 0
    layers: tuple[Layer, ...] = ()  # in one call of a port
    caveats: tuple[str, ...] = ()  # the notes that say why it proves little
    left_out: tuple[str, ...] = ()  # the notes that name a check which did not run
    excused: tuple[Difference, ...] = ()  # the first for each check and excuse
    waived: dict[str, int] = field(default_factory=dict, hash=False)  # by the names in `allow`
    waivable: tuple[str, ...] = ()  # the names that `allow` lacks for it to pass
    excuses: dict[str, int] = field(default_factory=dict, hash=False)  # the calls that used each
    hidden_fault: dict[str, float] = field(default_factory=dict, hash=False)
    asserts: dict[str, int] = field(default_factory=dict, hash=False)  # of a device, by their side
    restart_seconds: float = 0  # that those cost
    variations: dict[str, int] = field(default_factory=dict, hash=False)  # by what came of them
    unsupported: tuple[str, ...] = ()  # those that C++ refuses
    unreached: tuple[str, ...] = ()  # each `file:line` that never ran, in a function that did
    recording: str = ""  # what came of it under --parity-record
    suspects: tuple[Cause, ...] = ()  # known differences that a failing port may have met

    @property
    def is_unusable(self) -> bool:
        """It says nothing about the C++, so it is never expected and judges no tracker row."""
        is_python_lost = any(item.is_fatal and item.side == "Python" for item in self.differences)
        return is_python_lost or self.status in ("build_error", "error")


@dataclass(frozen=True)
class Run:
    torch: str
    cases: tuple[Result, ...]
    self_checks: tuple[Result, ...] = ()
    collected: int = 0
    assumed_torch: str = ""  # whose known differences stood in, if this torch is newer than any


def latest_results(runs: Iterable[Run]) -> list[Result]:
    """A later run's result of a test replaces an earlier one's. A workaround judges no API."""
    latest = {}
    for run in runs:
        for case in run.cases:
            # A bundled case is the same wherever the package lies, but users' names may repeat.
            file = case.test if case.source == "user" else case.source
            if case.source != "workaround":
                latest[file, case.id, case.device] = case
    return list(latest.values())
