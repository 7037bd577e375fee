"""What is to be checked: a declaration loads into a case, which is a series of trials."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from parity.core.model.notes import Note
from parity.core.model.policy import LIBTORCH, Policy
from parity.core.model.result import Excuse, Waiver

if TYPE_CHECKING:
    import torch

    from parity.core.model.calls import Call
    from parity.core.model.observation import Outcome
    from parity.core.model.precision import Precision
    from parity.ports.vary.sized import Sized

Mode = Literal["eval", "train", "as_built"]
# The bundled suite's four parts, or a user's own suite.
Source = Literal["dicts", "derived", "workaround", "self_check", "user"]
Vary = Literal["layout", "size", "values", "dtype"]

_SEEDS_APART = 1_000_003
_POISONS_OF_A_PROBE = 0xB4, 0x34
_SAMPLES_APART = 1 << 20


@dataclass(frozen=True)
class Project:
    """A user's own C++. Cases with equal projects share one extension; the default has none."""

    files: tuple[Path, ...] = ()
    inline_source: str = ""
    include_dirs: tuple[Path, ...] = ()
    cflags: tuple[str, ...] = ()
    libraries: tuple[str | Path, ...] = ()
    cuda_files: tuple[Path, ...] = ()
    cuda_cflags: tuple[str, ...] = ()
    libtorch: bool = True
    is_sanitized: bool = False
    is_traced: bool = False  # its code reports each number that it stores
    target: Target | None = None  # whose settings have been added
    is_on_stand_in: bool = False  # which is what its code means by CUDA

    @property
    def runs_kernels(self) -> bool:
        """Whether its .cu files are compiled for the emulator, and not by nvcc."""
        return self.is_on_stand_in and bool(self.cuda_files)


@dataclass(frozen=True)
class Target:
    """A library in the user's own CMake build."""

    name: str
    source_folder: Path
    build_folder: Path
    declared: Project  # as the user gave it


@dataclass(frozen=True)
class Entry:
    """One generated C++ function. Its symbol changes whenever its code does."""

    symbol: str
    code: str
    includes: tuple[str, ...] = ()  # beside the prelude


@dataclass(frozen=True)
class Step:
    """One call, as each side is to make it. A tensor in both places is the same argument."""

    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    arg_names: tuple[str, ...] = ()
    cpp_values: Mapping[str, Any] = field(default_factory=dict)
    cpp_method: str = ""
    mode: Mode = "eval"
    differentiate: tuple[torch.Tensor, ...] = ()
    method: str = ""  # of the Python object; without one, the object itself is called
    cpp_names: tuple[str, ...] = ()  # of a port: Python's name for each argument, in C++'s order

    def named_arguments(self) -> dict[str, Any]:
        return {**dict(zip(self.arg_names, self.args, strict=False)), **self.kwargs}

    def with_argument(self, name: str, value: Any) -> Step:
        """This step with one of the Python side's arguments replaced, if it has it."""
        if name in self.kwargs:
            return replace(self, kwargs={**self.kwargs, name: value})
        given = zip(self.arg_names, self.args, strict=True)
        return replace(self, args=tuple(value if key == name else old for key, old in given))


@dataclass(frozen=True, eq=False)
class Nested:
    """A module or function passed as an option, which each side makes for itself."""

    python: Callable[..., Any]
    is_module: bool
    options: Step
    entry: Entry
    parameters: tuple[str, ...]  # C++'s names for the arguments that it is called with


@dataclass(frozen=True)
class Probe:
    """Marks a trial that we have derived from the user's own.

    Both sides tell where its results lie.
    """

    cotangents: str = ""  # their layout
    is_variation: bool = False
    is_second_order: bool = False  # its gradients are second derivatives
    has_one_seed: bool = False  # for all its steps, so that equal calls give equal results
    keeps_results: bool = False  # alive until the next are made, to see if they share memory
    threads: int = 0  # on which C++ runs it, if not on as many as usual
    is_located: bool = False  # it has failed before, and runs again to be explained
    is_compared: bool = True  # or its results are only looked at
    sample: int = 0  # its number among the runs that sample a distribution


@dataclass(frozen=True)
class Trial:
    """Something to construct on each side, then steps to run on it.

    Without a construction, `python` is the function that every step calls.
    """

    python: Callable[..., Any]
    steps: tuple[Step, ...]
    default_dtype: torch.dtype
    construction: Step | None = None
    # Tensors of this dtype are passed as `default_dtype`, so one sample serves two dtypes.
    cast_from: torch.dtype | None = None
    seed: int = 0
    is_repeat: bool = False  # of an earlier trial, in another dtype
    # Its values may be bad enough to crash a kernel that both sides share.
    may_crash: bool = False
    # Beside `rounding`, which a case opts out of by giving tolerances.
    excuses: frozenset[Excuse] = frozenset({"random_draws"})
    make_contiguous: bool = False
    keeps_offsets: bool = False  # of its tensors in their storages
    probe: Probe | None = None
    # In both, each step builds on the last, so the trial ends at its first difference.
    is_script: bool = False
    is_trace: bool = False
    is_sweep: bool = False  # its steps hold no tensors, and travel as one request
    note: Note | None = None
    # Given the Python object, what surrounds each of its steps to make it do as C++ seems to.
    altered: Callable[[Any], AbstractContextManager[Any]] | None = None

    @property
    def is_ordered(self) -> bool:
        return self.is_script or self.is_trace

    def with_bad_inputs(self) -> Trial:
        """For values that no kernel was written to expect."""
        return replace(self, may_crash=True, excuses=self.excuses | {"uninitialised_memory"})

    def seed_of_step(self, index: int) -> int:
        # Spaced out, because the cotangents of a step take the seeds that follow its own.
        is_alike = self.probe and self.probe.has_one_seed
        return self.seed + 1000 * (1 if is_alike else index + 1)

    def seed_of_draws(self, index: int, reseed: int = 0) -> int:
        """The seed of the code under test. It may change while the cotangents stay the same."""
        sample = self.probe.sample if self.probe else 0
        return self.seed_of_step(index) + (reseed + sample) * _SEEDS_APART

    def poison_of_step(self, index: int) -> int:
        """The byte that fills freed memory. Its complement fills new memory.

        New memory reads as NaN on an input's first call, since NaN survives a product with zero. A
        maximum or a minimum may pass over it, so when the call is made again it holds large
        numbers, with the sign changing from step to step.
        """
        is_made_again = self.probe and not self.probe.is_variation
        return _POISONS_OF_A_PROBE[index % 2] if is_made_again else 0

    def for_the_other_side(self) -> Trial:
        """The two sides' samples of a distribution have to be independent of each other."""
        if not (self.probe and self.probe.sample) or self.probe.is_compared:
            return self
        return replace(self, probe=replace(self.probe, sample=self.probe.sample + _SAMPLES_APART))

    def from_step(self, index: int) -> Trial:
        """That step alone, with the seed that it has here."""
        seed = self.seed + self.seed_of_step(index) - self.seed_of_step(0)
        return replace(self, steps=(self.steps[index],), seed=seed)

    def steps_to(self, last: Step | None) -> tuple[Step, ...]:
        """The steps that decide what `last` gives."""
        if last is None or not self.is_script:
            return (last,) if last else ()
        return self.steps[: next(n for n, step in enumerate(self.steps) if step is last) + 1]

    def dtype_of(self, tensor: torch.Tensor) -> torch.dtype:
        return self.default_dtype if tensor.dtype == self.cast_from else tensor.dtype


@dataclass(frozen=True)
class Checks:
    """How closely the two sides of a case are compared."""

    rtol: float | None = None
    atol: float | None = None
    invariants: tuple[Callable[[Any], object], ...] = ()
    normalize: Callable[[Any], Any] | None = None
    allow: frozenset[Waiver] = frozenset()
    initial_weights: bool = False
    # Off the CPU, the sides draw different dropout masks from one seed, and both are right.
    fuses_dropout: bool = False
    python_must_run: bool = False
    is_repeatable: bool = False  # its Python side is known to give the same values each time
    # A call that Python refuses for its types has no twin: C++ would not have compiled.
    skip_ill_typed: bool = False
    gradients: bool = True
    precision: Precision | None = None  # if the port computes less exactly than its original

    @property
    def has_tolerances(self) -> bool:
        return self.rtol is not None or self.atol is not None


# C++'s name for a tensor, perhaps with what turns it into C++'s layout; or None to leave it out.
Renamed = str | tuple[str, Callable[[Any], Any]] | None


@dataclass(frozen=True)
class Port:
    """How a user's own C++ is paired with its Python original."""

    kind: Literal["function", "module", "trace"]
    folder: Path  # in which both sides run
    weights: Literal["copy", "own"] = "copy"
    rename: Mapping[str, Renamed] | Callable[[str], Renamed] | None = None
    takes: frozenset[str] = frozenset()  # of `weights` and `weights_file`, those that it may call
    # Given a test for trials that differ, finds the simplest one.
    shrink: Callable[[Callable[[Trial], bool]], Trial | None] | None = None
    vary: frozenset[Vary] | None = None  # None if the user has not said
    step_of: Callable[[Call], Step] | None = None  # for a call that is not among its inputs
    sized: Sized | None = None  # if its inputs or its calls are a function of sizes
    steps_of: Callable[[Any], tuple[Step, ...]] | None = None  # of a trace, for other `calls`
    built: Callable[..., Any] | None = None  # in the place of C++ that has to be compiled
    export: Callable[[Any, str], object] | None = None  # writes its `weights_file`


Show = Callable[[Any], str]


@dataclass(frozen=True)
class Case:
    entry: Entry
    trials: Callable[[], Iterable[Trial | Inexpressible]]
    # The Python call and the C++ call of a step, for people. None stands for the construction.
    spell: Callable[[Trial, Step | None, Show], tuple[str, str]]
    checks: Checks = Checks()
    project: Project = Project()
    helpers: tuple[Entry, ...] = ()  # the entries of its nested options
    # Python's defaults, and which of those options C++ has too.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    missing_options: tuple[str, ...] = ()
    # Maps Python's output to the form that C++ returns by design.
    as_cpp_returns: Callable[[Any], Any] | None = None
    port: Port | None = None
    policy: Policy = LIBTORCH
    own_files: tuple[Path, ...] = ()  # the user's, which its build has read
    # Methods of ours, which take the Python object as their first argument.
    methods: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # In the bundled suite: whether known differences explain an outcome.
    is_expected: Callable[[Trial, Outcome], bool] | None = None


@dataclass(frozen=True)
class Replaced:
    """What such a method returns to put another module in the place of the one under test."""

    module: Any
    output: Any


@dataclass(frozen=True)
class Inexpressible:
    """Stands in for a trial that C++ has no way to say."""

    reason: str
