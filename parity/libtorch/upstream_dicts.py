"""PyTorch's own parity dicts, from the installed wheel."""

import inspect
from dataclasses import replace
from pathlib import Path

from parity.core.model.case import Checks, Project
from parity.core.model.declarations import Declarations
from parity.libtorch.apis.upstream import reading_test_data
from parity.libtorch.dict_format import declare_dict


def _has_a_cpp_side(params: dict[str, object]) -> bool:
    # In torch 2.16 this dict has lost its C++ options, without which there is no EmbeddingBag.
    if params.get("fullname") == "EmbeddingBag_sparse":
        return "cpp_constructor_args" in params
    return bool(params.get("test_cpp_api_parity", True))


def upstream_dicts() -> Declarations:
    with reading_test_data():
        from torch.testing._internal import common_nn

        dicts = [
            *common_nn.module_tests,
            *common_nn.get_new_module_tests(),
            *common_nn.criterion_tests,
        ]
    file = Path(inspect.getfile(common_nn))
    source = file.read_text("utf-8")

    def line_of(params: dict[str, object]) -> int:
        names = (params.get(key) for key in ("fullname", "cpp_constructor_args", "module_name"))
        position = next((found for n in names if n and (found := source.find(f"'{n}'")) >= 0), 0)
        return source.count("\n", 0, position) + 1

    return Declarations(
        replace(declare_dict(params, file, line_of(params), Project(), Checks()), source="dicts")
        for params in dicts
        if _has_a_cpp_side(params)
    )
