"""Regression samples of the containers and Module, and of the methods that every module has."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn, ones

import parity
from parity.libtorch.apis.regressions import Regressions

suite = Regressions()
module, sequential = suite.object("Module"), suite.object("Sequential")
module_list, module_dict = suite.object("ModuleList"), suite.object("ModuleDict")
parameter_list, parameter_dict = suite.object("ParameterList"), suite.object("ParameterDict")
add_a, add_b = ("add_module", "a", 1), ("add_module", "b", 1)

# module-shared-parameters
module(("add_module", "c", 8), ("add_module", "b", 8), "sgd_step")

# module-shared-children
module(("add_module", "b", 8), ("add_module", "1", 8), "apply")

# module-apply-order
module(add_b, "apply")

# module-register-again
module(add_a, add_a)

# module-name-check
module(("register_parameter", "train", 1))

# module-to-integer-buffers
module(("register_buffer", "c", 1, torch.int64), ("to", torch.float64))

# module-to-gradients
module(("convert_item", torch.float64))

# module-to-plug-in
module(("move_item", ones(1)))

# module-clone-requires-grad
module(("clone_item", 0))

# module-clone-draws
module(("clone_item", parity.call(1, then_draw=True)))

# module-clone-plain-child
module(("clone_subclass", "Module"))

# module-load-dtype
module(add_b, ("to", torch.float64), "save", ("to", torch.float32), "load")
module(add_b, "save", ("to", torch.float64), "load")

# module-load-ties
module(add_b, add_a, "save", ("replace_module", "b", 2), "load")

# module-save-keyword
module(("add_module", "in", 1), "save", "load")

# module-load-keys-check
module(add_b, "save", ("remove_module", "b"), "load")

# module-load-shape-check
module(("load_item", 2))
suite.object("MultiLabelSoftMarginLoss", weight=torch.tensor([0.7]).double().expand(4))("reload")

# container-clone-unties
module_dict(("update", "b", 5), ("update", "a", 5), "clone")
for container in (module_list, sequential):
    container(("append", 3), ("append", 3), "clone")

# container-clone-mode
encoder = suite.object("TransformerEncoder", nn.TransformerEncoderLayer(4, 2, 16, 0.0), 1)
decoder = suite.object("TransformerDecoder", nn.TransformerDecoderLayer(4, 2, 6, 0.0, "gelu"), 1)
for container in (module_dict, module_list, sequential, encoder, decoder):
    container(("train", False), "clone")

# container-clone-own-tensors
sequential(("register_buffer", "a", 1, torch.int64), "clone")
module_list(("register_parameter", "d", 0), "clone")
module_dict(("register_parameter", "d", 1), "clone")

# sequential-clone-names
sequential(add_a, "clone")

# sequential-empty
sequential("forward")

# module-list-insert
module_list(("append", 0), ("extend", 1), ("insert", 1, 0))

# module-list-insert-past-end
module_list(("insert", 1, 1))

# module-dict-removal
module_dict(("update", "d", 1), "clear")

# parameter-container-clone
parameter_dict(("set", "d", 0), "clone")
parameter_list(("append", 0), "clone")

# parameter-dict-update
parameter_dict(("update", "c", 0))

# clone-shares-option-tensors
for loss in ("BCE", "BCEWithLogits", "CrossEntropy", "MultiLabelSoftMargin", "MultiMargin", "NLL"):
    suite.object(f"{loss}Loss", weight=ones(1))("clone")
for kind in ("Embedding", "EmbeddingBag"):
    suite.object(kind, 1, 1, _weight=ones(1, 1))("clone")
for rank, samples in ((2, ones(1, 1, 1)), (3, ones(1, 1, 1).double())):
    suite.object(f"FractionalMaxPool{rank}d", 1, output_ratio=0.5, _random_samples=samples)("clone")
