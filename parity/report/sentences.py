"""The words for each note.

Beside Python's own formats, `{count:#call}` gives `1 call` or `2 calls`, `{names:and}` gives
`a and b`, and `{names:some}` gives the first few names and the number of the others.
"""

from __future__ import annotations

from string import Formatter
from typing import Any

from parity.core.model.notes import Aside, Doubt, Hint, Note, Omission, Remark, Topic

_SHOWN_NAMES, _SHOWN_RANGES = 3, 8

_DOUBTS: dict[Topic, str] = {
    Doubt.ALL_EMPTY: "nothing is proven: every call gives no result, or an empty one. Give it a "
    "call that returns or writes some values",
    Doubt.ALL_NAN: "nothing is proven: every output is all NaN. Give it inputs on which the "
    "original is defined",
    Doubt.CONSTANT: "every output is the constant {value!r:.80}. Add an input that gives another",
    Doubt.MOSTLY_REFUSED: "both sides refuse {count} of {total} calls: {error}. Mend those calls, "
    "or add more that the original accepts",
    Doubt.BACKWARD_REFUSED: "both sides refuse a backward pass, which gave no gradients: {error}. "
    "If none are wanted, let no input or parameter require them",
    Doubt.GRADIENT_BEFORE_NORMALIZE: "a gradient is asked for, but none could be compared, as the "
    "results differ before `normalize`. Put them into one order inside `python` and `cpp`, or let "
    "no input or parameter require a gradient",
    Doubt.GRADIENT_WITHOUT_LIBTORCH: "an input requires a gradient, but a suite with "
    "libtorch=False compares none. Detach the input, or check the backward pass as a function",
    Doubt.FROZEN: "frozen in {side} only: {names:some}. Freeze the same parameters on both sides, "
    "or run a port for inference under NoGradGuard",
    Doubt.CONSTANT_WEIGHTS: "all elements are equal in {names:some}, so a port that ignores them "
    'or mixes them up would pass. Give the case `export=` in the place of weights="own", which '
    "writes them with random offsets, or load trained weights on both sides",
    Doubt.WIDE_BUDGET: "rounding is so large here that it could hide a gross fault. Use a wider "
    "dtype, or inputs on which the result is better conditioned",
    Doubt.WIDE_TOLERANCE: "`rtol` and `atol` are so wide that an output of zeros would pass. Give "
    "smaller ones, or none",
    Doubt.TRACE_CUT_SHORT: "calls[{index}] sets off a device-side assert, so no later call ran. "
    "Make it the last call",
    Doubt.SQUARE_BUFFER: "two dimensions of a buffer have one size, and changed only together, so "
    "a row that is taken for a column would pass: give them different sizes",
    Doubt.STATEFUL_ORIGINAL: "the original gives other results on two equal calls, so no variation "
    "was tried. Check it with suite.trace, or leave out `vary`",
    Doubt.LAYERS_FAILED: "the layers could not be checked one by one: {error}. Check the same port "
    "in float32",
    Doubt.OUTLYING_LAYERS: "the local error stands out in {names:some}. Look for a fault there, or "
    "give a smaller `rtol`",
    Doubt.TOO_LARGE_TO_SAMPLE: "the two sides draw other random numbers, and the call is too large "
    "to compare their distributions. Make it smaller, or let C++ draw as Python does",
    Doubt.TOO_NOISY: "the two sides draw other random numbers, and {seeds:#seed} could hide a "
    "gross fault. Give it larger inputs, or let C++ draw as Python does",
    Doubt.CRASHED_ONCE: "{side} crashed once, but not again in a fresh worker: this case or an "
    "earlier one may damage memory or leave a thread running. Run with --parity-sanitize",
    Doubt.STALE_LIBRARY: "{library} is older than {source}, so old code may have been checked: "
    "build it again, or give the suite `cmake` and `target`",
}
_OMISSIONS: dict[Topic, str] = {
    Omission.NO_EFFECT: "repeating and varying a call that returns and writes nothing",
    Omission.STATEFUL_ORIGINAL: "repeating and varying a call on which the original gives other "
    "results each time",
    Omission.ONE_THREAD: "the run on several threads, as OMP_NUM_THREADS is 1",
    Omission.FEW_LAYOUTS: "all layouts but one, as the call is large or draws other random "
    'numbers; vary="layout" tries them all',
    Omission.FEW_SIZES: "all but a few sizes, as the case is large or draws other random numbers",
    Omission.REACH_NOT_ASKED: "sizes from the constants of the C++, and the lines that never ran, "
    'as they need a second build; vary="size" asks for it',
    Omission.REACH_TOO_LARGE: "the lines that never ran, as the calls are too much work to follow",
    Omission.REACH_FAILED: "sizes from the constants of the C++, and the lines that never ran, as "
    "the traced build fails: {error}",
    Omission.LONGER_TRACES: "the longest traces, which would be too much work",
    Omission.OTHER_METHOD: "the sizes at which the trace calls `{name}`, as its defaults never do",
    Omission.SAVED_VALUE: "guessing other sizes, values and dtypes, as only C++ reads {name}, "
    "which must follow from the other arguments. Give `inputs` as a function of sizes that "
    "computes it",
    Omission.SAVED_DTYPE: "other dtypes, as only C++ reads one of the arguments",
    Omission.UNFIT_SIZES: "the guessed sizes at which a result would not fit its buffer. Give "
    "`inputs` as a function of sizes, as in `lambda n=64: (...)`",
    Omission.UNTOLD_LENGTH: "guessing other sizes, as nothing tells how the length of {name} "
    "follows from them. Give `inputs` as a function of sizes, as in `lambda n=64: (...)`",
    Omission.LATER_FORMS: "repeating and varying calls beyond the first {count} that differ in "
    "their ranks, dtypes or modes",
    Omission.LATER_TENSORS: "varying the tensors of a call one by one, beyond the first {count}",
    Omission.SLOW_VARIATION: "the variation with {text}, on which the original does not finish",
    Omission.SECOND_DERIVATIVE: "second derivatives, as C++ has none",
    Omission.REFUSED_GRADIENTS: "the gradients of some inputs, which a side refuses",
    Omission.GRADIENT_BEFORE_NORMALIZE: "the gradients, as the results differ before `normalize`",
    Omission.LATER_LAYERS: "the check of each layer, beyond the first calls that need it",
    Omission.LAYERS_UNREPEATABLE: "the check of each layer, as a second run gives other results",
    Omission.LAYERS_UNTRACEABLE: "the check of each layer, as the case has a `normalize`, or not "
    "all of the original's steps can be repeated one by one",
    Omission.LATER_DISTRIBUTIONS: "other seeds for calls beyond the first {count} that draw "
    "random numbers",
    Omission.FEW_SEEDS: "all but {count:#seed} for a large call that draws random numbers",
    Omission.OTHER_VALUES: "a second call on other values, as the call is large or draws other "
    "random numbers",
    Omission.SOME_ELEMENTS: "the distributions of some elements of a large random value",
    Omission.NOT_SANITIZED: (
        "--parity-sanitize, which reaches neither what is built already nor the stand-in's kernels"
    ),
    Omission.SHARED_CRASH: "a sample that crashes a kernel which both sides share",
    Omission.AFTER_CRASHES: "the calls after crash {count}",
}
_ASIDES: dict[Topic, str] = {
    Aside.REFUSED_CALL: "both sides refuse a call: {error}",
    Aside.ROUNDING: "{count:#call} needed the rounding budget, which could hide a fault of "
    "{sizes:shares}",
    Aside.OTHER_DRAWS: "random numbers were drawn in another layout or order, and were not "
    "compared",
    Aside.DISTRIBUTION: "the two sides draw other random numbers, so their distributions were "
    "compared over {seeds:#seed}, which could hide a factor within {factor:g} of 1, or a change of "
    "{probability:.2f} in the probability of one element's value",
    Aside.UNINITIALISED: "a value was not compared: Python reads it from uninitialised memory",
    Aside.UNUSED_TOLERANCES: "`rtol` and `atol` did not apply to the outputs: integers compare "
    "exactly",
    Aside.NO_BACKWARD: "C++ refuses a backward pass, and no input asks for one",
    Aside.NO_GRADIENTS: "{side} computes no gradients, and no input asks for one",
    Aside.SCRIPT_ENDED: "a script ended early, at a call that Python refuses",
    Aside.INHERITED: "see torch::nn::Module: {cause}",
    Aside.RENAMED_AWAY: "`rename` leaves out {names:and}",
    Aside.ONLY_IN_CPP: "`rename` leaves out C++'s {names:some}",
    Aside.UNSAVED_BUFFER: "C++ has no {name}, a buffer that Python does not save",
    Aside.TIED_ONCE: "{names:and}: tied to {held}, which C++ holds once",
    Aside.NO_MODEL: "the weights of `model` were not copied: C++ has no public `model` that is a "
    "torch::nn::Module, and its expression does not take parity::weights()",
    Aside.MODEL_NOT_COPIED: "the weights of `model` were not copied, because the two sides "
    "disagree about {name}",
    Aside.HARMLESS_MODE: "{mode}, which changes nothing in these calls",
    Aside.OTHER_PLACE: "output{where} has the right values, and {fact}",
    Aside.LOCAL_ERRORS: "the local errors of {count:#layer} have a median of {median:.1g} and at "
    "most {most:.1g}",
    Aside.NOT_LOCATED: "the fault could not be located: {error}",
    Aside.NOT_TRACED: "C++'s stores could not be recorded, so it gets no line: {error}",
    Aside.HIDDEN_LAYERS: "{runtime} does not show the values of its layers, so none can be named",
    Aside.UNSTEADY: "C++ gives other results on two equal calls, as it does if it keeps a state, "
    "or reads memory that is freed or was never written: run with --parity-sanitize",
    Aside.UNREACHED: "agrees, but {ranges:several} never ran",
    Aside.UNREACHED_IN_ORIGINAL: "in the original, {ranges:several} never ran",
    Aside.VARIATIONS: "variations: {counts:counts}",
    Aside.UNSUPPORTED: "unsupported: {variations:first}: {error}",
    Aside.SCRATCH: "not compared: what C++ writes to {names:and}, which the original neither reads "
    "nor has a result for",
}
_REMARKS: dict[Topic, str] = {
    Remark.OTHER_DEVICE: "Python has it on device {python}, and C++ on {cpp}",
    Remark.OTHER_ORDER: "the order differs: Python has {python} where C++ has {cpp}",
    Remark.NORMALIZE_RAISES: "on C++'s result, `normalize` raises {error}",
    Remark.INVARIANT_UNMET: "in {side}, the invariant {name} is not met",
    Remark.INVARIANT_RETURNS_NONE: "in {side}, the invariant {name} returns None, not True or "
    "False",
    Remark.INVARIANT_RAISES: "in {side}, the invariant {name} raises {error}",
    Remark.WRITES_BEFORE: "C++ writes up to {count:#byte} before its start",
    Remark.WRITES_PAST: "C++ writes up to {count:#byte} past its end",
    Remark.SPOILS_GRADIENT: "C++ overwrites the gradient that it is given, which other nodes may "
    "still read",
    Remark.SHARES_MEMORY: "only in {side}, the result shares memory with {names:and}",
    Remark.SHARES_WITH_EARLIER: "only in C++, the result shares memory with the result of the call "
    "before, which it overwrites",
    Remark.OTHER_STRIDES: "its strides are {python} in Python, and {cpp} in C++",
    Remark.OTHER_FORM: "Python {python}, C++ {cpp}",
    Remark.LOOKS_TRANSPOSED: "Python {python}, C++ {cpp}; it looks transposed: "
    "rename={{{name!r}: ({cpp_name!r}, torch.t)}}",
    Remark.OTHER_KIND: "a {python} in Python, a {cpp} in C++",
    Remark.MISSING: "missing: C++ has no {kind} {name}; is it registered?",
    Remark.MISSING_BUT_LIKELY: "missing: C++ has no {kind} {name}; the likely match is {match} "
    "(see `rename`)",
    Remark.EXTRA: "extra: only C++ has this {kind}; if that is meant, add "
    "rename={{{name!r}: None}}",
    Remark.EXTRA_BUT_LIKELY: "extra: only C++ has this {kind}; the likely match is {match}",
    Remark.TIED_IN_PYTHON: "tied to {name} in Python, but separate in C++",
    Remark.TIED_IN_CPP: "tied to {name} in C++, but not in Python",
    Remark.STARTS_IN_EVAL: "C++ starts {part:part} in eval mode, Python in train: `python` lacks "
    "eval()",
    Remark.STARTS_IN_TRAIN: "C++ starts {part:part} in train mode, and Python in eval mode: a "
    "forgotten eval()",
    Remark.OTHER_CONSTANT: "C++ builds this buffer with other values, which copying the weights "
    "hides; a port that loads no checkpoint would use them",
    Remark.OTHER_DISTRIBUTION: "its distribution differs over {seeds:#seed}; most clearly at "
    "{index}:\nPython has the mean {python_mean:.3g} and the deviation {python_deviation:.3g}, "
    "from {python_least:.3g} to {python_most:.3g}\nC++ has the mean {cpp_mean:.3g} and the "
    "deviation {cpp_deviation:.3g}, from {cpp_least:.3g} to {cpp_most:.3g}",
    Remark.OTHER_DEPENDENCE: "its distribution differs over {seeds:#seed}: one side shares a "
    "random draw between elements, or with another value, where the other does not",
    Remark.OTHER_COURSE: "Python gives this value under {python} of {seeds:#seed}, and "
    "C++ under {cpp}",
    Remark.OTHER_SUMMARY: "its distribution differs over {seeds:#seed}, in its {summary:summary}",
    Remark.OPCHECK: "opcheck, {tests:and}: {error}",
}
_HINTS: dict[Topic, str] = {
    Hint.EXACT_INTEGERS: "integers compare exactly, so `rtol` and `atol` do not apply; return "
    "floats instead",
    Hint.FRAGILE: "Python fails under random rounding, so its rounding was not measured",
    Hint.UNREPEATABLE: "Python gives another value when it runs again, so its rounding was not "
    "measured",
    Hint.EMPTY_PROMISE: "C++'s result requires a gradient but gives none, so training would "
    "silently go without. Does `backward` return an undefined tensor, or does the operator lack an "
    "autograd kernel? For inference only, wrap the original in torch.no_grad()",
    Hint.SANITIZE: "--parity-sanitize names the line",
    Hint.TIE: "the indices pick equal values in {operator}, so both may be valid answers to a tie",
    Hint.RENAME: "if the likely matches are right, add rename={rename}",
    Hint.ONLY_HERE: "{line} has code that runs here, and in no call that was seen to agree",
    Hint.LACKS_ITEMS: "{side} lacks {count:#item} of {other}'s: {items}",
    Hint.NO_OWN_CHECK: "this error does not come from a check of the port's own; to refuse such an "
    "input on purpose, use TORCH_CHECK, throw or raise",
    Hint.ADDS_TO_OUTPUT: "C++ adds to `{name}`, which the original does not read. If it is meant "
    "to, say so in the original: return `{name} + ...`",
    Hint.READS_OUTPUT: "C++ relies on what `{name}` holds before the call, and the original does "
    "not: it adds to it, or leaves some of it unwritten. If it is meant to, say so in the "
    "original: return `{name} + ...`",
    Hint.UNTOUCHED_OUTPUT: "C++ leaves `{name}` as it was. It stands for this result, as the "
    "original does not read it",
    Hint.OTHER_BUFFER: "C++ has this result in `{other}`, and not in `{name}`, which stands for it "
    "as the original does not read it. If `{other}` is meant, say so in the original: "
    "`{other}[:] = ...`",
    Hint.SIGNS: "its {lines} differ only in their signs. If those are free, as in an "
    "eigenvector, add normalize={normalize}",
    Hint.NEAR: "the largest relative error is {relative:.2g}, or {ulps:,.0f} ulps of {dtype}",
    Hint.PRECISION: "if the port is less exact on purpose, this is within the budget of "
    "precision={precision}",
    Hint.LOCATED: "{text}",
}
_SUMMARIES = {
    "sorted": "sorted values",
    "nonfinite": "number of infinities and NaNs",
    "ends": "number of least and greatest values",
    "distinct": "number of distinct values",
    "fixed": "number of indices that stay in their place",
    "length": "length or its mean",
    "pairing": "pairing with the rows of another value",
}
SENTENCES = _DOUBTS | _OMISSIONS | _ASIDES | _REMARKS | _HINTS


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _first_few(names: tuple[str, ...], shown: int) -> str:
    text = ", ".join(names[:shown])
    return f"{text} and {len(names) - shown} more" if len(names) > shown else text


class _Formatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        if isinstance(value, Note):
            return sentence(value)
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        match format_spec:
            case "and":
                return " and ".join(value)
            case "some":
                return _first_few(value, _SHOWN_NAMES)
            case "several":
                return _first_few(value, _SHOWN_RANGES)
            case "first":
                return _first_few(value, 1)
            case "summary":
                return _SUMMARIES[value]
            case "part":
                return f"its {value}" if value else "it"
            case "shares":
                return " or ".join(f"{share:.2g} of a {kind}" for kind, share in value)
            case "counts":
                return ", ".join(f"{count} {what}" for what, count in value) or "none"
        return super().format_field(value, format_spec)


def sentence(note: Note) -> str:
    text = _Formatter().format(SENTENCES[note.topic], **dict(note.facts))
    return f"left out: {text}" if isinstance(note.topic, Omission) else text
