"""C++ that does not build, or that takes its process down."""

import torch

import parity


def relu(name, cpp, python=lambda x: x.relu(), **more):
    params = {"fullname": name, "constructor": parity.wrap_functional(python), "input_size": (3,)}
    return params | {"cpp_function_call": f"F::relu({cpp})", **more}


def scaled(x, _):
    return (x * torch.rand(3)).relu()


suite = parity.Suite(cpp=["misbehave.h"])
for how in [
    "segfault",
    "abort",
    "divide",
    "exit",
    "loop",
    "allocate",
    "throw",
    "leak",
    "print",
    "fine",
]:
    suite.add(relu(how, "misbehave(e0, i0)", scaled, extra_args=(how,)))

x = torch.ones(3)
suite.function(
    "damage", python=lambda _, x: x, cpp="misbehave", inputs=[("segfault", x), ("damage", x)]
)
suite.add(relu("after_damage", "misbehave(e0, i0)", scaled, extra_args=("fine",)))

suite.add(relu("typo", "i0.sinn()"))
suite.add(relu("open_bracket", "i0 * std::vector<int>{1.size()"))
suite.add(relu("unknown_name", "i7"))
suite.add(relu("in_template", "i0 * needs_size(1)"))
suite.add(relu("wrong_arguments", "i0, i0, i0"))
suite.add(relu("undefined_function", "i0 * calls_declared_only()"))
suite.add(relu("undefined_variable", "i0 * undefined_variable"))
suite.add(relu("last", "i0"))

at_load = parity.Suite(cpp_source="int crashes_at_load = (std::abort(), 0);")
at_load.add(relu("at_load", "i0"))

broken = parity.Suite(cpp=["broken.h"])
broken.add(relu("broken_1", "i0"))
broken.add(relu("broken_2", "i0"))
