"""PyTorch's dicts as a user would add them to a suite, with no help from the bundled one."""

from torch.testing._internal import common_nn

import parity

# The bundled suite expects these through its known differences, which a user's suite does not.
DIFFERING = {"Conv1d_pad_same_dilated", "Conv3d_1x1x1_no_bias"}

suite = parity.Suite()
for params in [
    *common_nn.module_tests,
    *common_nn.get_new_module_tests(),
    *common_nn.criterion_tests,
]:
    name = params.get("fullname") or f"{params['module_name']}_{params.get('desc', '')}"
    suite.add(params, xfail="a known difference" if name in DIFFERING else None)
