"""A pytest plugin that changes PyTorch's dicts in memory, as a maintainer's edit would on disk."""

import os
from typing import Any

from parity.core.system.heap import long_lived

with long_lived():
    from torch.testing._internal import common_nn

_FAULTY = {"Conv1d_pad_same_dilated", "Conv3d_1x1x1_no_bias"}


def _copies(times: int) -> list[dict[str, Any]]:
    dicts = [*common_nn.module_tests, *common_nn.get_new_module_tests(), *common_nn.criterion_tests]
    names = [d.get("fullname") or f"{d['module_name']}_{d.get('desc', '')}" for d in dicts]
    return [
        params | {"fullname": f"{name}_copy{number}"}
        for number in range(1, times)
        for name, params in zip(names, dicts, strict=True)
        if name not in _FAULTY
    ]


linear = common_nn.module_tests[0]
linear["cpp_constructor_args"] += ".bias(true)" * int(os.environ.get("EDITS", "0"))
linear["input_size"] = (int(os.environ.get("ROWS", "4")), 10)
if (times := int(os.environ.get("TIMES", "1"))) > 1:
    common_nn.criterion_tests += _copies(times)
