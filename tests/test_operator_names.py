import pytest

from parity.build.codegen.operators import operator_named
from parity.core.model.case import Project

REGISTERED = 'TORCH_LIBRARY(mine, m) { m.def("swish", swish); m.def(#n "_ok", n); }'


@pytest.mark.parametrize(
    ("cpp", "declared", "operator"),
    [
        ("mine::swish", "", ("mine::swish", "")),
        ("mine::swish.out", "", ("mine::swish", "out")),
        ("mine::made_by_a_macro_ok", "", ("mine::made_by_a_macro_ok", "")),
        ("mine::swish", "namespace mine { int swish(); }", None),
        ("mine::plain", "namespace mine { DECLARE_ALL }", None),
        ("other::swish.default", "", ("other::swish", "")),
        ("torch::relu", "", None),
    ],
)
def test_a_name_is_an_operator_unless_cpp_may_have_it(cpp, declared, operator):
    assert operator_named(cpp, Project(inline_source=declared + REGISTERED)) == operator
