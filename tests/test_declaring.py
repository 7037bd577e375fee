"""No case vanishes, misses its fixtures or gets another's verdict.

A test whose name starts with `w_` has to fail, and one with `r_` has to pass.
"""

import itertools
import os
import re
import sysconfig
import textwrap
from pathlib import Path

import pytest
import torch

import parity
from parity.core.model.errors import CaseError

PORTS = """
import os, parity

SETTINGS = {"factor": 3}

def case(name, suite=None):
    suite = suite or parity.Suite()
    factor = 2 if name.startswith("r_") else 3
    suite.function(name, python=lambda n: 2 * n, cpp=lambda n: factor * n, inputs=[(1,)], vary=False)
    return suite

def expecting(name, python, value):
    suite = parity.Suite()
    suite.function(name, python=lambda n: python(), cpp=lambda n: value, inputs=[(1,)], vary=False)
    return suite

def factor_is(name, value):
    return expecting(name, lambda: SETTINGS["factor"], value)
"""


def project(folder, **files):
    (folder / "ports.py").write_text(PORTS)
    for name, text in files.items():
        header = "import os, pytest, torch, parity\nfrom ports import SETTINGS, case, expecting, factor_is\n"
        (folder / f"{name}.py").write_text(header + textwrap.dedent(text))
    return folder


def outcomes(run):
    """Returns each test's worst outcome, by its node id without `test_` and `.py`."""
    found = re.findall(r"^(PASSED|FAILED|ERROR) (?:test_)?(\w+)\.py(\S*)", run.output, re.MULTILINE)
    assert len(found) == len(set(found)), run.output
    return {module + test: outcome for outcome, module, test in found}


def as_named(*tests):
    return {test: "FAILED" if re.search(r"::(test_)?w_", test) else "PASSED" for test in tests}


@pytest.fixture(scope="module")
def unbound(tmp_path_factory):
    return project(
        tmp_path_factory.mktemp("unbound"),
        test_forms="""
            suite = case("w_rebound")
            suite = again = case("r_two_names")
            listed = [case("w_listed")]
            for number in range(2):
                looped = case(f"w_loop_{number}")
            case("w_never_bound")
            case("r_brackets[1]")
            [_] = case("w_taken_by_hand")

            class Plain:
                suite = case("w_plain_class")

            class Base:
                suite = case("r_inherited")

            class TestBody(Base):
                own = case("w_rebound_in_class")
                own = case("r_class")
        """,
        helper='alone = case("w_of_helper")\nshared = case("r_shared")',
        test_helper_as_a_module="import helper",
        test_importing="from helper import shared",
        test_borrowing="from test_forms import number\ndef test_r_plain(): pass",
        test_skipped='case("w_skipped")\npytest.importorskip("no_such_module")',
    )


ALL_UNBOUND = as_named(
    *(
        f"forms::{name}"
        for name in ("w_rebound", "r_two_names", "w_listed", "w_loop_0", "w_loop_1")
    ),
    *(f"forms::{name}" for name in ("w_never_bound", "r_brackets[1]", "w_plain_class")),
    *(f"forms::TestBody::{name}" for name in ("r_inherited", "w_rebound_in_class", "r_class")),
    "helper_as_a_module::w_of_helper",
    "importing::r_shared",
    "borrowing::test_r_plain",
)


def test_every_suite_is_collected_once_and_lf_finds_it_again(plain, unbound):
    run = plain.run(unbound, "-rA")
    assert outcomes(run) == ALL_UNBOUND, run.output
    assert "pytest test_forms.py::TestBody::w_rebound_in_class" in run.output
    failed = {test: outcome for test, outcome in ALL_UNBOUND.items() if outcome == "FAILED"}
    assert outcomes(plain.run(unbound, "-rA", "--lf")) == failed


def test_a_selection_is_not_blamed_for_what_it_leaves_out(plain, unbound):
    chosen = ["test_borrowing.py", "test_forms.py::w_rebound", "test_forms.py::r_brackets[1]"]
    run = plain.run(unbound, "-rA", *chosen, "test_helper_as_a_module.py", "-k", "not of_helper")
    wanted = as_named("borrowing::test_r_plain", "forms::w_rebound", "forms::r_brackets[1]")
    assert outcomes(run) == wanted, run.output


def test_a_case_that_cannot_be_collected_fails_the_run(plain, tmp_path):
    project(
        tmp_path,
        conftest='suite = case("r_of_conftest")',
        test_unittest="""
            import unittest
            class Old(unittest.TestCase):
                suite = case("r_of_unittest")
        """,
        test_late="""
            suite = case("r_early")

            @pytest.fixture
            def made():
                return case("late_of_fixture")

            @pytest.fixture
            def afterwards():
                yield
                case("late_of_teardown")

            def test_w_made(): case("late")
            def test_w_added(): case("late_addition", suite)
            def test_w_fixture(made): pass
            def test_teardown(afterwards): pass
            def test_r_by_hand(made): [_] = made
            def test_r_empty(): parity.Suite()
        """,
    )
    run = plain.run(tmp_path, "-rA", "--continue-on-collection-errors")
    names = (
        "r_early",
        "test_w_made",
        "test_w_added",
        "test_w_fixture",
        "test_r_by_hand",
        "test_r_empty",
    )
    errors = dict.fromkeys(["conftest", "unittest::Old", "late::test_teardown"], "ERROR")
    assert outcomes(run) == as_named(*(f"late::{name}" for name in names)) | errors, run.output
    assert "r_of_conftest, declared at ports.py" in run.output
    assert "Move the suite to the top level" in run.output
    run = plain.run(tmp_path, "-n1", "test_late.py::test_r_empty")
    assert run.status == 1 and "r_of_conftest" in run.output


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    folder = project(
        tmp_path_factory.mktemp("fixtures"),
        conftest="""
            @pytest.fixture(autouse=True, scope="session")
            def whole_run():
                SETTINGS["session"] = 1

            @pytest.fixture
            def seven(monkeypatch):
                monkeypatch.setitem(SETTINGS, "factor", 7)
        """,
        test_a_none="""
            pytestmark = pytest.mark.parametrize("of_plain_tests", [1, 2])
            expecting("r_session", lambda: SETTINGS["session"], 1)
            expecting("r_first", lambda: SETTINGS.setdefault("calls_before", 1), 1)
            expecting("r_same_worker", lambda: SETTINGS["calls_before"], 1)
        """,
        test_b_function="""
            @pytest.fixture(autouse=True, params=[2, 4])
            def factor(request, monkeypatch):
                monkeypatch.setitem(SETTINGS, "factor", request.param)
                monkeypatch.setenv("FACTOR", str(request.param))

            factor_is("w_unset", 3)
            source = '#include <cstdlib>\\nint factor(int) { return std::atoi(std::getenv("FACTOR")); }'
            suite = parity.Suite(cpp_source=source, libtorch=False)
            suite.function("r_variable", python=lambda n: SETTINGS["factor"], cpp="factor", inputs=[(1,)])
            parity.Suite().function(
                "r_built", python=lambda n: SETTINGS["factor"], cpp=lambda n: int(os.environ["FACTOR"]), inputs=[(1,)]
            )
        """,
        test_c_after='factor_is("r_torn_down", 3)',
        test_d_xunit="""
            def setup_module(): SETTINGS["factor"] = 5
            def teardown_module(): SETTINGS["factor"] = 3
            factor_is("r_module", 5)
        """,
        test_e_classes="""
            @pytest.mark.usefixtures("seven")
            class TestMarked:
                factor_is("r_marked", 7)

            class TestMethods:
                def setup_method(self): SETTINGS["factor"] = 6
                def teardown_method(self): SETTINGS["factor"] = 3
                factor_is("r_method", 6)

            class TestDtype:
                @pytest.fixture(autouse=True)
                def double(self):
                    torch.set_default_dtype(torch.float64)
                    yield
                    torch.set_default_dtype(torch.float32)
                expecting("r_dtype", lambda: torch.ones(1).element_size(), 8)

            class TestSkipping:
                @pytest.fixture(autouse=True)
                def skips(self): pytest.skip("not here")
                factor_is("w_skipped", 0)

            class TestFailing:
                @pytest.fixture(autouse=True)
                def fails(self): raise OSError
                factor_is("broken", 3)

            factor_is("r_last", 3)
        """,
    )
    return folder


OF_FUNCTIONS = as_named(
    *(f"b_function::{name}[{n}]" for name in ("w_unset", "r_variable", "r_built") for n in (2, 4))
)


def installed_plugin(base):
    """Returns the environment of a plugin whose autouse fixture must not cost a new worker."""
    folder = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": str(base)}))
    (about := folder / "tidy-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: tidy\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[pytest11]\ntidy = tidy\n")
    code = "import pytest\n@pytest.fixture(autouse=True)\ndef tidy(monkeypatch): pass"
    (folder / "tidy.py").write_text(code)
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {"PYTHONUSERBASE": str(base), "PYTHONPATH": os.pathsep.join(paths)}


def test_fixtures_reach_a_case(plain, fixtures, tmp_path):
    run = plain.run(fixtures, "-rA", **installed_plugin(tmp_path))
    assert "tidy-1" in run.output
    classes = ("TestMarked::r_marked", "TestMethods::r_method", "TestDtype::r_dtype", "r_last")
    others = as_named(
        *(f"a_none::{name}" for name in ("r_session", "r_first", "r_same_worker")),
        *("c_after::r_torn_down", "d_xunit::r_module"),
        *(f"e_classes::{name}" for name in classes),
    )
    wanted = OF_FUNCTIONS | others | {"e_classes::TestFailing::broken": "ERROR"}
    assert outcomes(run) == wanted, run.output


def test_fixtures_reach_the_port_of_an_original_that_runs_in_pytest(plain, fixtures):
    run = plain.run(fixtures, "-rA", "--pdb", "test_b_function.py", "-k", "r_variable or r_built")
    assert outcomes(run) == {test: o for test, o in OF_FUNCTIONS.items() if o == "PASSED"}


def test_a_case_after_an_interrupted_one_gets_its_own_verdict(plain, tmp_path):
    module = """
        import time

        @pytest.mark.timeout(0.5)
        class TestSlow:
            expecting("w_slow", lambda: time.sleep(600), 1)

        case("r_next"), case("w_then"), case("r_last")
    """
    run = plain.run(project(tmp_path, test_slow=module), "-rA")
    names = ("TestSlow::w_slow", "r_next", "w_then", "r_last")
    assert outcomes(run) == as_named(*(f"slow::{name}" for name in names)), run.output
    assert "w_then differs" in run.output


@pytest.mark.parametrize(
    ("calls", "message"),
    [(itertools.repeat(("step",)), "ever end"), (3, "an iterable"), ("step", "an iterable")],
)
def test_calls_must_be_a_finite_iterable(calls, message):
    suite = parity.Suite()
    suite.trace("trace", python=object, cpp="Thing()", calls=calls)
    [declared] = suite
    with pytest.raises(CaseError, match=message):
        declared.load()


def test_only_a_dict_without_the_users_python_may_run_early():
    suite, relu = parity.Suite(), {"module_name": "ReLU", "input_size": (1,)}
    suite.add(relu)
    suite.add(relu | {"constructor": parity.wrap_functional(torch.nn.functional.relu)})
    suite.add(relu | {"constructor": parity.wrap_functional(lambda x: x)})
    suite.add(relu | {"constructor": lambda: torch.nn.ReLU()})
    suite.add(relu, normalize=abs)
    assert [declared.runs_only_torch for declared in suite] == [True, True, False, False, False]
