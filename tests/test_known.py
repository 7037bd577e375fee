"""A known difference matches the fields of a difference, and never the words of its report."""

from dataclasses import replace

import pytest

from parity.core.model.errors import FileFormatError
from parity.core.model.result import Difference
from parity.libtorch.known import BUNDLED, read_known

ENTRY = """format = 1
[[difference]]
id = "nan"
kind = "silent"
apis = ["F::a"]
aspects = ["output", "refusal"]
when = "True"
torch = ">=2.11"
cause = "C++ gives NaN."
"""
FACTS = 'facts = [{ fact = "values", cpp_value = "^nan" }, { python_value = "^gradient$" }]\n'
DETAIL = 'detail = "same dtype"\n'
DIFFERENCES = {
    "nan": Difference("output", "", "", fact="values", python_value="0", cpp_value="nan"),
    "python_nan": Difference("output", "", "", fact="values", python_value="nan", cpp_value="0"),
    "scalar_nan": Difference("output", "", "", fact="unequal", python_value="0", cpp_value="nan"),
    "gradient": Difference("output", "", "", fact="one_sided", python_value="gradient"),
    "refusal": Difference("refusal", "", "", fact="raised", error="must have the same dtype"),
    "other_refusal": Difference("refusal", "", "", fact="raised", error="Only 4D input"),
    "crash": Difference("output", "", "", is_fatal=True, fact="lost", error="crashes with SIGFPE"),
}


@pytest.fixture
def entry_with(tmp_path):
    def read(keys):
        (tmp_path / "known.toml").write_text(ENTRY + keys)
        return read_known(tmp_path / "known.toml", None)[0]

    return read


@pytest.mark.parametrize(
    ("keys", "covered"),
    [
        ("", "nan python_nan scalar_nan gradient refusal other_refusal"),
        (FACTS, "nan gradient"),
        (DETAIL, "refusal"),
        (FACTS + DETAIL, "nan gradient refusal"),
    ],
)
def test_detail_matches_errors_and_facts_match_the_rest(entry_with, keys, covered):
    entry = entry_with(keys)
    assert [name for name, each in DIFFERENCES.items() if entry.covers(each, {})] == covered.split()


@pytest.mark.parametrize(
    "words", ["other words", "values differ; Python nan, C++ nan; SIGFPE", "device-side assert"]
)
def test_rewording_a_difference_changes_no_match(words):
    pairs = [(entry, each) for entry in read_known(BUNDLED, None) for each in DIFFERENCES.values()]
    before = [entry.covers(each, None) for entry, each in pairs]
    assert any(before) and not all(before)
    assert [entry.covers(replace(each, detail=words), None) for entry, each in pairs] == before


def test_an_assert_of_a_device_stands_for_any_refusal(entry_with):
    lost = replace(DIFFERENCES["crash"], error="sets off a device-side assert")
    assert entry_with(DETAIL).covers(lost, {})


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ("[{}]", "would match every difference"),
        ('[{ fact = "value" }]', "'value' - at `..facts.0..fact`"),
        ('[{ fact = "raised" }]', "match its text with `detail`"),
        ('[{ python = "nan" }]', "unknown field `python`"),
        ('[{ cpp_value = "(" }]', "unterminated subpattern"),
        ('["values"]', "Expected `object`, got `str`"),
    ],
)
def test_faulty_facts_are_refused(entry_with, facts, message):
    with pytest.raises(FileFormatError, match=f"entry 1 .nan.: .*{message}"):
        entry_with(f"facts = {facts}")
