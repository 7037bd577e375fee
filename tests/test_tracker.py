"""The tracker, and the commands around it."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from expecttest import assert_expected_inline

from parity.commands.cli import main
from parity.core.model.errors import FileFormatError
from parity.core.model.result import Cause, Difference, Layer, Result, Run
from parity.libtorch.tracker_file import Row, read_tracker, render_tracker
from parity.report.results_file import read_results, result_from, write_results

TRACKER = Path("parity-tracker.md")
COMMITTED = Path(__file__).parents[1] / TRACKER


def result(api, status="agree", kind=None, **fields):
    cause = Cause(kind, kind, "Because of <b>|## this.") if kind else None
    found = Difference("output", "", "", python_raises=kind == "missing_check", cause=cause)
    differences = (found,) if status == "differ" else ()
    fields = {"source": "derived", "samples": 1, "proving_samples": 1, "id": api} | fields
    return Result(api=api, device="cpu", status=status, differences=differences, **fields)


WHOLE = (
    result("F::right", api_cases=2),
    result("F::right", "differ", "faulty_case", source="dicts", id="dict", api_cases=2),
    result("F::wrong", "differ", "silent"),
    result("F::lenient", "differ", "missing_check"),
    result("torch::nn::Absent", "absent", proving_samples=0),
    result("torch::nn::Unproven", proving_samples=0),
)


def tracker(*cases, options=(), torch="2.13.0+cpu", collected=6, **run):
    write_results(Path("r.json"), Run(torch, cases, collected=collected, **run))
    return main(["tracker", "r.json", *options])


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tracker(*WHOLE) == 0
    return TRACKER.read_text()


def test_the_whole_file(written):
    assert_expected_inline(
        written,
        """\
# Python / C++ API parity tracker

For torch 2.13.0 on cpu.
Of 5 APIs, **2 agree**, **1 differ**, 1 are absent in C++ and 1 are not checked.

`torch-parity tracker` writes this file; only the Doc Parity column is kept by people.
Yes means that cases ran, and that C++ did the same on every call that Python accepts
and C++ can express.

**Silent wrong values**

- `F::wrong`: Because of &#60;b&#62;&#124;&#35;&#35; this.

**C++ accepts a call that Python refuses (this alone makes no row No)**

- `F::lenient`: Because of &#60;b&#62;&#124;&#35;&#35; this.

**Absent in C++**

- `torch::nn::Absent`: C++ has no such API.

**Not checked**

- `torch::nn::Unproven`: No sample proved anything.

## torch::nn

API | Implementation Parity | Doc Parity
------------- | ------------- | -------------
torch::nn::Absent|No|No
torch::nn::Unproven|No|No

## torch::nn::functional

API | Implementation Parity | Doc Parity
------------- | ------------- | -------------
F::lenient|Yes|No
F::right|Yes|No
F::wrong|No|No
""",
    )


def test_the_order_of_results_does_not_matter(written):
    assert tracker(*reversed(WHOLE), options=["--check"]) == 0


def test_check_prints_a_diff_and_regeneration_keeps_doc_parity(written, capsys):
    TRACKER.write_text(written.replace("F::wrong|No|No", "F::wrong|Yes|Yes") + "F::gone|Yes|No\n")
    assert tracker(*WHOLE, options=["--check"]) == 1
    assert "-F::wrong|Yes|Yes\n" in capsys.readouterr().out
    assert tracker(*WHOLE) == 0
    assert TRACKER.read_text() == written.replace("F::wrong|No|No", "F::wrong|No|Yes")


@pytest.mark.parametrize(
    ("cases", "run", "status"),
    [
        ([result("F::right", "differ", api_cases=2)], {}, 0),
        ([result("F::wrong", source="dicts")], {}, 0),
        ([result("F::wrong", source="user")], {"collected": 1}, 0),
        ([*WHOLE[1:], result("F::right", "build_error", api_cases=2)], {}, 2),
        (WHOLE[2:], {"torch": "2.14.1"}, 2),
        (WHOLE, {"self_checks": (result("twin"),)}, 2),
        ([], {}, 2),
    ],
)
def test_partial_or_broken_results_change_nothing(written, cases, run, status):
    assert tracker(*cases, **run) == status
    assert TRACKER.read_text() == written
    assert tracker(*cases, options=["--check"], **run) == 2


def test_a_partial_run_updates_the_apis_that_it_covers(written):
    assert tracker(result("F::wrong")) == 0
    rows = read_tracker(TRACKER).rows
    assert rows["F::wrong"].implementation and len(rows) == 5


def test_a_new_row_from_a_partial_run_says_so(written):
    assert tracker(result("F::new", source="dicts")) == 0
    assert "- `F::new`: Not all cases ran" in TRACKER.read_text()


def test_devices_merge_and_a_missing_part_is_an_error(written):
    on_cuda = [replace(case, device="cuda") for case in WHOLE]
    on_cuda[3] = replace(result("F::lenient", "differ", "silent"), device="cuda")
    for name, cases in {"cuda.json": on_cuda, "part.json": on_cuda[:1] + on_cuda[2:]}.items():
        write_results(Path(name), Run("2.13.0+cu130", tuple(cases), collected=6))
    before = TRACKER.read_text()
    assert (
        tracker(*WHOLE, options=["--devices=cpu,cuda"])
        == tracker(*WHOLE, options=["part.json"])
        == 2
    )
    assert tracker(*WHOLE[:4], options=["--devices=cpu", "--file=new.md"]) == 2
    assert TRACKER.read_text() == before
    assert tracker(*WHOLE, options=["cuda.json"]) == 0
    assert "on cpu, cuda." in TRACKER.read_text() and "F::lenient|No" in TRACKER.read_text()
    assert tracker(*WHOLE) == 2


@pytest.mark.parametrize("device", ["cuda", "stand_in"])
def test_each_device_has_a_column_and_no_yes_for_what_it_did_not_run(written, device):
    cases = [*WHOLE[:3], result("F::lenient", "differ", "silent"), WHOLE[4]]
    cases = [replace(case, device=device) for case in cases]
    assert tracker(*cases, torch="2.11.0", collected=5) == 2
    assert tracker(*cases, options=["--merge"], torch="2.11.0", collected=5) == 0
    text = TRACKER.read_text()
    assert f"For torch 2.13.0 on cpu and torch 2.11.0 on {device}." in text
    assert f"API | cpu | {device}\n" in text and "F::right | Yes | Yes\n" in text
    assert "F::lenient | Yes | No\n" in text and "F::lenient|No|No\n" in text
    assert "torch::nn::Unproven | No | not run\n" in text and f"(on {device} only)" in text
    assert ("is no GPU" in text) == (device == "stand_in") and ("cuda" in text) == (
        device == "cuda"
    )
    assert render_tracker(read_tracker(TRACKER)) == text
    assert tracker(*WHOLE, options=["--merge", "--check"]) == 0


def test_check_cannot_judge_another_torch(written, capsys):
    assert tracker(*WHOLE, options=["--check"], torch="2.14.1") == 2
    assert "Cannot judge" in capsys.readouterr().err


def test_the_committed_tracker_has_the_form_that_pytorch_reads():
    text = COMMITTED.read_text()
    assert render_tracker(read_tracker(COMMITTED)) == text
    for section in text.split("##")[1:]:
        for row in [line for line in section.splitlines() if line.strip()][3:]:
            _, implementation, doc = row.split("|")
            assert {implementation, doc} <= {"Yes", "No"}


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n\n## s\n\nAPI | Implementation Parity | Doc Parity\n--- | --- | ---\nF::a|Yes|No\n",
        "\ufeff## s\r\n| API | Implementation Parity | Doc Parity |\r\n|:--|:-:|--:|\r\n| `F::a` |\tyes | NO |\r\n\r\n",
    ],
)
def test_an_edited_tracker_reads_the_same(tmp_path, text):
    (tmp_path / "t.md").write_bytes(text.encode())
    assert read_tracker(tmp_path / "t.md").rows == {"F::a": Row("s", True, False)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"## s\nF::a|Maybe|No", "line 2: expected Yes or No"),
        (b"## s\n\nsome prose", "line 3: expected a row"),
        (b"## s\nF::a|No|No\nF::a|Yes|No", "line 3: F::a has a row already"),
        (b"F::a|Yes|No\n## s", "line 1: this row needs a heading"),
        (b"my notes", "is not a tracker"),
        ("## s".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_tracker_is_refused_by_line(tmp_path, content, message):
    (tmp_path / "t.md").write_bytes(content)
    with pytest.raises(FileFormatError, match=message):
        read_tracker(tmp_path / "t.md")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-30], "cut short"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2"),
        (
            lambda text: text.replace('"agree"', '"fine"'),
            "r.json .* 'fine' - at `..cases.0..status`",
        ),
        (lambda text: text.replace('"samples": 1', '"samples": "1"'), "at `..cases.0..samples`"),
        (lambda text: text.replace('"samples"', '"count"'), "field `samples` - at `..cases.0.`"),
        (lambda text: text.replace('"notes": []', '"notes": [1]'), "at `..cases.0..notes.0.`"),
        (lambda text: f"[{text}]", "Expected `object`, got `array`"),
    ],
)
def test_results_round_trip_and_damage_is_named(written, change, message):
    path = Path("r.json")
    assert replace(read_results(path), collected=0) == Run("2.13.0+cpu", WHOLE)
    path.write_text(change(path.read_text()))
    with pytest.raises(FileFormatError, match=message):
        read_results(path)


def test_the_documented_minimum_opens_and_unknown_keys_are_passed_over(tmp_path):
    text = (COMMITTED.parent / "docs/formats.md").read_text().split("```json")[1].split("```")[0]
    (tmp_path / "plain.json").write_text(text)
    (tmp_path / "later.json").write_text(text.replace("{", '{"added_later": [1], '))
    run = read_results(tmp_path / "plain.json")
    assert run.cases[0].proving_samples == run.cases[0].samples > 0
    assert read_results(tmp_path / "later.json") == run


def test_a_record_may_hold_numpys_floats():
    recorded = result("port", layers=(Layer("act", "GELU", "first", np.float64(0.5)),))
    assert result_from(asdict(recorded)) == recorded


def test_causes_have_their_ids_and_the_worst_come_first(written):
    def rated(api, kind, severity):
        found = Difference(
            "output", "", "", cause=Cause(f"id-{severity}", kind, "So.", False, severity)
        )
        return replace(result(api, "differ"), differences=(found,))

    cases = rated("F::a", "silent", "low"), rated("F::b", "refusal", "medium")
    assert tracker(*cases, rated("F::c", "silent", "high"), collected=3) == 0
    text = TRACKER.read_text()
    assert [line for line in text.splitlines() if line.startswith(("**", "- "))] == [
        "**High severity: Silent wrong values**",
        "- `F::c`: **id-high**: So.",
        "**Medium severity: C++ refuses a call that Python accepts**",
        "- `F::b`: **id-medium**: So.",
        "**Low severity: Silent wrong values**",
        "- `F::a`: **id-low**: So.",
    ]
    assert render_tracker(read_tracker(TRACKER)) == text
