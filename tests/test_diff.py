"""What broke, what was fixed, and what appeared or vanished."""

import json

import pytest

from parity.commands.cli import main
from parity.core.model.result import Cause, Difference, Result, Run
from parity.report.changes import changes_between
from parity.report.results_file import read_results, write_results


def differing(*causes, call="f(x)"):
    found = (
        Difference("output", "", "1 of 2 values differ;", call, cause=c and Cause(c, "silent", c))
        for c in causes
    )
    return "differ", tuple(found)


def run(status, differences=(), proving=1):
    return Run(
        "2.13.0",
        (
            Result(
                "test", "F::relu", "cpu", status, differences=differences, proving_samples=proving
            ),
        )
        if status
        else (),
    )


@pytest.mark.parametrize(
    ("old", "new", "sections", "is_regression"),
    [
        (["agree"], ["agree"], "", False),
        (["agree"], differing(None), "broke", True),
        (["agree"], ["absent"], "broke", True),
        (["agree"], ["build_error"], "unchecked", True),
        (differing("a"), ["error"], "unchecked", True),
        (differing("a"), ["agree"], "fixed", False),
        (differing("a"), differing("a", call="f(y)"), "", False),
        (differing("a"), differing("b"), "broke fixed", True),
        (differing("a"), differing(None), "", False),
        (
            differing("a"),
            ("differ", differing("a")[1] + differing(None, call="f(y)")[1]),
            "broke",
            True,
        ),
        (differing("a"), ("crash", differing("a")[1]), "broke", True),
        (differing("a"), ("crash", differing("b")[1]), "broke", True),
        (["agree"], ["agree", (), 0], "unchecked", True),
        (["absent"], differing(None), "appeared", False),
        ([None], ["agree"], "appeared", False),
        (["agree"], [None], "vanished", False),
    ],
)
def test_each_change_has_its_section(old, new, sections, is_regression):
    changes = changes_between(run(*old), run(*new))
    assert [name for name, lines in vars(changes).items() if lines] == sections.split()
    assert changes.has_regression == is_regression


@pytest.mark.parametrize(
    ("stored", "symptom"),
    [
        ({"detail": "1 of 2 values differ; worst at [0]"}, "output values"),
        ({"detail": "Python 1, C++ 2", "where": "['step'][0]"}, "output step"),
        ({"detail": "C++ raises: needs 4 sizes", "aspect": "refusal"}, "C++ raises: needs sizes"),
        ({"detail": "C++ crashes with SIGFPE", "is_fatal": True}, "crash"),
        ({"detail": "1 of 2 values differ;", "symptom": "its own"}, "its own"),
    ],
)
def test_a_file_without_symptoms_gets_them_as_it_is_read(tmp_path, stored, symptom):
    case = {"id": "t", "api": "a", "device": "cpu", "status": "differ", "samples": 3}
    case["differences"] = [{"aspect": "output", "where": "", **stored}]
    (path := tmp_path / "r.json").write_text(
        json.dumps({"format": 1, "torch": "2", "cases": [case]})
    )
    [result] = read_results(path).cases
    assert (result.differences[0].symptom, result.proving_samples) == (symptom, 3)


def test_the_command_exits_1_on_a_regression_only(tmp_path, capsys):
    good, bad = tmp_path / "good.json", tmp_path / "bad.json"
    write_results(good, run("agree"))
    write_results(bad, run(*differing(None)))
    assert (main(["diff", str(bad), str(good)]), main(["diff", str(good), str(bad)])) == (0, 1)
    assert (
        "F::relu on cpu (test): agree -> differ\n      output of f(x): " in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    "command", [["diff", "{0}", "{0}"], ["report", "{0}", "--html", "{0}.html"]]
)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 1, "cas', "cut short"),
        ('{"format": 7}', "format 7"),
        (
            '{"format": 1, "torch": "2", "cases": [{"id": null, "api": "a", "device": "cpu", "status": "agree", "samples": 1, "differences": []}]}',
            "`null` - at `$.cases[0].id`",
        ),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, capsys, command, text, message):
    (path := tmp_path / "r.json").write_text(text)
    assert main([word.format(path) for word in command]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert str(path) in line and message in line
