"""The speed baseline: the method of PyTorch's own C++ parity suite, on PyTorch's own test dicts.

Each case becomes one pybind11 function. The modules form one `load_inline` extension and the
functionals another, both built with -g. Tensors cross the boundary as TorchScript and pickle files.
Only CPU functions are generated and pytest is not started, both of which favour the baseline.

    python benchmarks/baseline.py BUILD_DIR [--only NAME] [--edit]

An empty BUILD_DIR gives a cold run, a used one a warm run. --edit changes the C++ of one case.
The last line printed is a JSON object with the counts and the seconds spent.
"""

import argparse
import json
import re
import tempfile
import time
import types
import warnings
from pathlib import Path

import torch
from torch.jit._script import script  # torch 2.16 no longer exports these
from torch.jit._trace import trace
from torch.testing._internal import common_nn
from torch.utils.cpp_extension import load_inline

PRELUDE = """
#include <torch/script.h>
#include <fstream>
namespace F = torch::nn::functional;
using Named = c10::Dict<std::string, torch::Tensor>;
static Named read_named(const std::string& path) {
  Named all;
  for (const auto& b : torch::jit::load(path).named_buffers(false)) all.insert(b.name, b.value);
  return all;
}
static void dump(const torch::IValue& value, const std::string& path) {
  auto raw = torch::jit::pickle_save(value);
  std::ofstream(path, std::ios::binary).write(raw.data(), raw.size());
}
static torch::Tensor _rand_tensor_non_equal(torch::IntArrayRef shape) {
  return torch::randperm(c10::multiply_integers(shape)).view(shape).to(torch::kDouble);
}
"""

MODULE_BODY = """
  torch::nn::{api} net{constructor};
  net->to(std::string("cpu"));
  torch::load(net, dir + "/state.pt");
  torch::manual_seed(0);
  auto result = net({arguments});
  dump(result, dir + "/result.pt");
  (result.is_complex() ? result.sum().abs() : result.sum()).backward();
  Named grads;
  for (const auto& p : net->named_parameters()) grads.insert(p.key(), p.value().grad().to_dense());
  dump(grads, dir + "/grads.pt");
"""


def as_list(value):
    return [value] if isinstance(value, torch.Tensor) else list(value)


class Case:
    def __init__(self, params, test_class):
        self.params = params = dict(params)
        self.functional = "wrap_functional" in str(params.get("constructor"))
        if not self.functional:
            self.api = params.get("fullname", params.get("module_name")).split("_")[0]
            params.setdefault("constructor", getattr(torch.nn, self.api))
        self.test = test = test_class(**params)
        self.name = test.get_name()
        self.positional = {f"i{n}": t for n, t in enumerate(as_list(test._get_input()))}
        self.inputs = list(self.positional)
        if test_class is common_nn.CriterionTest:
            self.positional |= {f"t{n}": t for n, t in enumerate(as_list(test._get_target()))}
        self.positional |= {f"e{n}": t for n, t in enumerate(as_list(test.extra_args))}
        self.tensors = self.positional | {
            name: test._get_input() if isinstance(value, str) else value
            for name, value in params.get("cpp_var_map", {}).items()
        }

    def source(self):
        lines = [
            "pybind11::gil_scoped_release unlocked;",
            'auto named = read_named(dir + "/args.pt");',
        ]
        for name, tensor in self.tensors.items():
            grad = (
                ".requires_grad_(true)"
                if name in self.inputs and tensor.dtype != torch.long
                else ""
            )
            lines.append(f'auto {name} = named.at("{name}").to("cpu"){grad};')
        arguments = ", ".join(self.positional)
        if self.functional:
            call = self.params.get("cpp_function_call")
            if call is None:
                options = self.params["cpp_options_args"]
                words = re.findall("[A-Z][^A-Z]*", re.match(r"F::(\w+)FuncOptions", options)[1])
                call = f"F::{'_'.join(words).lower()}({arguments}, {options})"
            lines += ["torch::manual_seed(0);", f'dump({call}, dir + "/result.pt");']
        else:
            options = self.params.get("cpp_constructor_args")
            constructor = f"({options})" if options else ""
            lines.append(
                MODULE_BODY.format(api=self.api, constructor=constructor, arguments=arguments)
            )
        return f"void {self.name}(const std::string& dir) {{\n" + "\n".join(lines) + "\n}\n"

    def check(self, extension, folder):
        net = self.test.constructor(*self.test.constructor_args)
        for name in self.inputs:
            if self.positional[name].dtype != torch.long:
                self.positional[name].requires_grad_()
        torch.manual_seed(0)
        expected = net(*self.positional.values())
        holder = torch.nn.Module()
        for name, tensor in self.tensors.items():
            holder.register_buffer(name, tensor)
        script(holder).save(f"{folder}/args.pt")
        if not self.functional:
            net.forward = types.MethodType(lambda _, x: x, net)
            trace(net, torch.tensor(0)).save(f"{folder}/state.pt")
            (expected.sum().abs() if expected.is_complex() else expected.sum()).backward()
        getattr(extension, self.name)(folder)
        torch.testing.assert_close(
            torch.load(f"{folder}/result.pt", weights_only=False), expected, equal_nan=True
        )
        if not self.functional:
            grads = {name: p.grad.to_dense() for name, p in net.named_parameters()}
            torch.testing.assert_close(torch.load(f"{folder}/grads.pt", weights_only=False), grads)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("build_dir", type=Path)
    parser.add_argument(
        "--only", default="", help="run the cases whose name holds this; all are still built"
    )
    parser.add_argument("--edit", action="store_true", help="change the C++ of one module case")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_default_dtype(torch.double)
    torch.manual_seed(0)

    groups = [
        (common_nn.module_tests + common_nn.get_new_module_tests(), common_nn.NewModuleTest),
        (common_nn.criterion_tests, common_nn.CriterionTest),
    ]
    cases = [
        Case(p, cls) for dicts, cls in groups for p in dicts if p.get("test_cpp_api_parity", True)
    ]
    if args.edit:
        cases[0].params["cpp_constructor_args"] += ".bias(true)"

    build_started = time.perf_counter()
    extensions = {}
    for functional in (False, True):
        name = "functionals" if functional else "modules"
        chosen = [case for case in cases if case.functional == functional]
        (args.build_dir / name).mkdir(parents=True, exist_ok=True)
        extensions[functional] = load_inline(
            name,
            PRELUDE + "".join(case.source() for case in chosen),
            functions=[case.name for case in chosen],
            extra_cflags=["-g"],
            build_directory=str(args.build_dir / name),
        )

    run_started = time.perf_counter()
    counts = {"passed": 0, "expected_failures": 0, "failed": 0}
    for case in cases:
        if args.only not in case.name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                case.check(extensions[case.functional], folder)
                counts["passed"] += 1
            except Exception as error:
                known = not case.params.get("has_parity", True)
                counts["expected_failures" if known else "failed"] += 1
                print(
                    case.name,
                    "(known)" if known else "FAILED",
                    str(error).strip().splitlines()[0][:120],
                )
    ended = time.perf_counter()
    seconds = {
        "build_s": run_started - build_started,
        "run_s": ended - run_started,
    }
    print(json.dumps(counts | {key: round(value, 1) for key, value in seconds.items()}))


if __name__ == "__main__":
    main()
