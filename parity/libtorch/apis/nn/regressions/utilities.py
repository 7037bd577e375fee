"""Regression samples of nn.init and nn.utils."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn, ones

import parity
from parity.libtorch.apis.regressions import Regressions

suite = Regressions()

# orthogonal-default-dtype, which covers all but float32
suite.call(nn.init.orthogonal_, ones(3, 2), gain=2.0)
suite.call(nn.init.orthogonal_, ones(3, 2, 3).double())

# orthogonal-empty
suite.call(nn.init.orthogonal_, ones(0, 1))

# init-empty
suite.call(nn.init.kaiming_normal_, ones(1, 0, 1, 1, 1))
suite.call(nn.init.kaiming_uniform_, ones(1, 0, 1))
suite.call(nn.init.orthogonal_, ones(1, 0, dtype=torch.uint8))
suite.call(nn.init.xavier_normal_, ones(0, 1, 1))
suite.call(nn.init.xavier_uniform_, ones(0, 1, 1, 1))

# xavier-empty-check
suite.call(nn.init.xavier_normal_, ones(1, 1, 0, 1))
suite.call(nn.init.xavier_uniform_, ones(1, 1, 0, dtype=torch.complex128))

# sparse-share
suite.call(nn.init.sparse_, ones(1, 0), torch.inf)
suite.call(nn.init.sparse_, ones(1, 1), 2.0)

# orthogonal-generator
suite.call(nn.init.orthogonal_, ones(2, 2))

# sparse-generator
suite.call(nn.init.sparse_, ones(8, 2), 0.5)

# clip-value-no-gradients-check
suite.call(nn.utils.clip_grad_value_, [], 0.5)

# clip-norm-large-limit
suite.call(nn.utils.clip_grad_norm_, [ones(1)], 1e40)
