"""What a check has to say beside its mismatches. parity/report/sentences.py has the words."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True)
class Note:
    topic: Topic
    facts: tuple[tuple[str, object], ...] = ()


class Topic(Enum):
    """Calling a member makes a note, as in `Doubt.CONSTANT(value=0)`."""

    def __call__(self, **facts: object) -> Note:
        return Note(self, tuple(facts.items()))


class Doubt(Topic):
    """Why a case that shows no fault might not have shown one. It makes the case `unproven`."""

    ALL_EMPTY = auto()
    ALL_NAN = auto()
    CONSTANT = auto()
    MOSTLY_REFUSED = auto()
    BACKWARD_REFUSED = auto()
    GRADIENT_BEFORE_NORMALIZE = auto()
    GRADIENT_WITHOUT_LIBTORCH = auto()
    FROZEN = auto()
    CONSTANT_WEIGHTS = auto()
    WIDE_BUDGET = auto()
    WIDE_TOLERANCE = auto()
    TRACE_CUT_SHORT = auto()
    SQUARE_BUFFER = auto()
    STATEFUL_ORIGINAL = auto()
    LAYERS_FAILED = auto()
    OUTLYING_LAYERS = auto()
    TOO_LARGE_TO_SAMPLE = auto()
    TOO_NOISY = auto()
    CRASHED_ONCE = auto()
    STALE_LIBRARY = auto()


class Omission(Topic):
    """A check, or a part of one, that a fixed rule has left out."""

    NO_EFFECT = auto()
    STATEFUL_ORIGINAL = auto()
    ONE_THREAD = auto()
    FEW_LAYOUTS = auto()
    FEW_SIZES = auto()
    REACH_NOT_ASKED = auto()
    REACH_TOO_LARGE = auto()
    REACH_FAILED = auto()
    LONGER_TRACES = auto()
    OTHER_METHOD = auto()
    SAVED_VALUE = auto()
    SAVED_DTYPE = auto()
    UNFIT_SIZES = auto()
    UNTOLD_LENGTH = auto()
    LATER_FORMS = auto()
    LATER_TENSORS = auto()
    SLOW_VARIATION = auto()
    SECOND_DERIVATIVE = auto()
    REFUSED_GRADIENTS = auto()
    GRADIENT_BEFORE_NORMALIZE = auto()
    LATER_LAYERS = auto()
    LAYERS_UNREPEATABLE = auto()
    LAYERS_UNTRACEABLE = auto()
    LATER_DISTRIBUTIONS = auto()
    FEW_SEEDS = auto()
    OTHER_VALUES = auto()
    SOME_ELEMENTS = auto()
    NOT_SANITIZED = auto()
    SHARED_CRASH = auto()
    AFTER_CRASHES = auto()


class Aside(Topic):
    """Something that is good to know, and is no wrong result."""

    REFUSED_CALL = auto()
    ROUNDING = auto()
    OTHER_DRAWS = auto()
    DISTRIBUTION = auto()
    UNINITIALISED = auto()
    UNUSED_TOLERANCES = auto()
    NO_BACKWARD = auto()
    NO_GRADIENTS = auto()
    SCRIPT_ENDED = auto()
    INHERITED = auto()
    RENAMED_AWAY = auto()
    ONLY_IN_CPP = auto()
    UNSAVED_BUFFER = auto()
    TIED_ONCE = auto()
    NO_MODEL = auto()
    MODEL_NOT_COPIED = auto()
    HARMLESS_MODE = auto()
    OTHER_PLACE = auto()
    LOCAL_ERRORS = auto()
    NOT_LOCATED = auto()
    NOT_TRACED = auto()
    HIDDEN_LAYERS = auto()
    UNSTEADY = auto()
    UNREACHED = auto()
    UNREACHED_IN_ORIGINAL = auto()
    VARIATIONS = auto()
    UNSUPPORTED = auto()
    SCRATCH = auto()


class Remark(Topic):
    """A mismatch that has no two values to show, such as a weight that C++ lacks."""

    OTHER_DEVICE = auto()
    OTHER_ORDER = auto()
    NORMALIZE_RAISES = auto()
    INVARIANT_UNMET = auto()
    INVARIANT_RETURNS_NONE = auto()
    INVARIANT_RAISES = auto()
    WRITES_BEFORE = auto()
    WRITES_PAST = auto()
    SPOILS_GRADIENT = auto()
    SHARES_MEMORY = auto()
    SHARES_WITH_EARLIER = auto()
    OTHER_STRIDES = auto()
    OTHER_FORM = auto()
    OTHER_KIND = auto()
    MISSING = auto()
    MISSING_BUT_LIKELY = auto()
    EXTRA = auto()
    EXTRA_BUT_LIKELY = auto()
    LOOKS_TRANSPOSED = auto()
    TIED_IN_PYTHON = auto()
    TIED_IN_CPP = auto()
    STARTS_IN_EVAL = auto()
    STARTS_IN_TRAIN = auto()
    OTHER_CONSTANT = auto()
    OTHER_DISTRIBUTION = auto()
    OTHER_DEPENDENCE = auto()
    OTHER_COURSE = auto()
    OTHER_SUMMARY = auto()
    OPCHECK = auto()


class Hint(Topic):
    """What may explain a mismatch."""

    EXACT_INTEGERS = auto()
    FRAGILE = auto()
    UNREPEATABLE = auto()
    EMPTY_PROMISE = auto()
    SANITIZE = auto()
    TIE = auto()
    RENAME = auto()
    ONLY_HERE = auto()
    LACKS_ITEMS = auto()
    NO_OWN_CHECK = auto()
    ADDS_TO_OUTPUT = auto()
    READS_OUTPUT = auto()
    UNTOUCHED_OUTPUT = auto()
    OTHER_BUFFER = auto()
    SIGNS = auto()
    NEAR = auto()
    PRECISION = auto()
    LOCATED = auto()
