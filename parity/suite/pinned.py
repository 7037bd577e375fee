"""The smallest input of each difference that a search found, as `torch-parity explore` printed it.

Each is one more sample in the case of its API. A comment names its known difference.
"""

# A module's `dtype` is the default dtype of its case, whether or not its class takes one.
# mypy: disable-error-code="call-arg"

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

import parity
from parity.apis.pins import Pins

suite = Pins()

# attention-equal-inputs
y = torch.ones([1, 1, 1], dtype=torch.float64)
suite.module(
    "MultiheadAttention_8843",
    python=partial(nn.MultiheadAttention, 1, 1),
    inputs=[(y.float(), y, y)],
    modes=["eval"],
)
x = torch.tensor([[[1.0113014, -1.324336, 1.5142106, -1.3930545]]])
suite.function(
    "multi_head_attention_forward_3789",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.tensor([[[1.0113014, -1.324336, 1.5142106, -1.3930545]]]),
            x,
            x,
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4]),
            in_proj_bias=torch.ones([12]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4]),
            out_proj_bias=torch.ones([1]),
        )
    ],
)

# conv-same-padding-order
suite.module(
    "Conv3d_7457",
    python=partial(nn.Conv3d, 2, 1, 2, padding="same", dilation=(1, 2, 2), padding_mode="reflect"),
    inputs=[(torch.ones([1, 2, 2, 2, 2]),)],
    modes=["eval"],
)

# lp-pool-infinite-norm
suite.function(
    "lp_pool3d_8058",
    python=F.lp_pool3d,
    inputs=[parity.call(torch.tensor([[[[[0.1]]]]]), norm_type=-torch.inf, kernel_size=(1, 1, 1))],
)
suite.module(
    "LPPool1d_8058",
    python=partial(nn.LPPool1d, norm_type=-torch.inf, kernel_size=1),
    inputs=[(torch.tensor([[[0.4]]]),)],
    modes=["eval"],
)
suite.module(
    "LPPool2d_0162",
    python=partial(nn.LPPool2d, -torch.inf, 1),
    inputs=[(torch.tensor([[[-6.3]]]),)],
    modes=["eval"],
)
suite.module(
    "LPPool3d_4795",
    python=partial(nn.LPPool3d, torch.inf, 1),
    inputs=[(torch.ones([1, 1, 1, 1, 1], dtype=torch.float16),)],
    modes=["eval"],
)

# conv-transpose-dilated-output-size
suite.module(
    "ConvTranspose1d_0474",
    python=partial(
        nn.ConvTranspose1d, in_channels=2, out_channels=1, kernel_size=(3,), stride=2, dilation=2
    ),
    inputs=[parity.call(torch.ones([1, 2, 7]), output_size=[15])],
    modes=["eval"],
)
suite.module(
    "ConvTranspose2d_3562",
    python=partial(
        nn.ConvTranspose2d,
        in_channels=1,
        out_channels=1,
        kernel_size=(3, 2),
        stride=2,
        dilation=(1, 2),
    ),
    inputs=[parity.call(torch.ones([1, 1, 7, 6]), output_size=[15, 13])],
    modes=["eval"],
)
suite.module(
    "ConvTranspose3d_0474",
    python=partial(
        nn.ConvTranspose3d,
        in_channels=1,
        out_channels=1,
        kernel_size=(3, 2, 1),
        stride=2,
        dilation=(2, 3, 2),
    ),
    inputs=[parity.call(torch.ones([1, 1, 7, 6, 5]), output_size=[15, 12, 9])],
    modes=["eval"],
)

# module-shared-parameters
suite.script(
    "Module_4788",
    api="torch::nn::Module",
    calls=[
        ("add_module", parity.call(key="c", item=8)),
        ("add_module", parity.call(key="b", item=8)),
        ("sgd_step",),
    ],
)

# module-to-integer-buffers
suite.script(
    "Module_1557",
    api="torch::nn::Module",
    calls=[
        ("register_buffer", parity.call(key="c", item=1, dtype=torch.int64)),
        ("to", parity.call(dtype=torch.float64)),
    ],
)

# module-to-gradients
suite.script(
    "Module_9151",
    api="torch::nn::Module",
    calls=[("convert_item", parity.call(dtype=torch.float64))],
)

# module-clone-requires-grad
suite.script("Module_5804", api="torch::nn::Module", calls=[("clone_item", parity.call(item=0))])

# container-clone-unties
suite.script(
    "ModuleDict_7687",
    api="torch::nn::ModuleDict",
    calls=[
        ("update", parity.call(key="b", item=5)),
        ("update", parity.call(key="a", item=5)),
        ("clone",),
    ],
)
suite.script(
    "ModuleList_1545",
    api="torch::nn::ModuleList",
    calls=[("append", parity.call(item=3)), ("append", parity.call(item=3)), ("clone",)],
)
suite.script(
    "Sequential_1545",
    api="torch::nn::Sequential",
    calls=[("append", parity.call(item=3)), ("append", parity.call(item=3)), ("clone",)],
)

# module-apply-order
suite.script(
    "Module_5515",
    api="torch::nn::Module",
    calls=[("add_module", parity.call(key="b", item=1)), ("apply",)],
)

# container-clone-mode
suite.script(
    "ModuleDict_8891",
    api="torch::nn::ModuleDict",
    calls=[("train", parity.call(mode=False)), ("clone",)],
)
suite.script(
    "ModuleList_8891",
    api="torch::nn::ModuleList",
    calls=[("train", parity.call(mode=False)), ("clone",)],
)
suite.script(
    "Sequential_8891",
    api="torch::nn::Sequential",
    calls=[("train", parity.call(mode=False)), ("clone",)],
)
suite.script(
    "TransformerDecoder_2415",
    api="torch::nn::TransformerDecoder",
    make=parity.call(
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    calls=[("train", False), ("clone",)],
)
suite.script(
    "TransformerEncoder_6639",
    api="torch::nn::TransformerEncoder",
    make=parity.call(
        nn.TransformerEncoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=16,
            dropout=0.0,
            activation="relu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        1,
    ),
    calls=[("train", False), ("clone",)],
)

# sequential-clone-names
suite.script(
    "Sequential_8503",
    api="torch::nn::Sequential",
    calls=[("add_module", parity.call(key="a", item=1)), ("clone",)],
)

# module-list-insert
suite.script(
    "ModuleList_4415",
    api="torch::nn::ModuleList",
    calls=[
        ("append", parity.call(item=0)),
        ("extend", parity.call(item=1)),
        ("insert", parity.call(index=1, item=0)),
    ],
)

# module-dict-removal
suite.script(
    "ModuleDict_1953",
    api="torch::nn::ModuleDict",
    calls=[("update", parity.call(key="d", item=1)), ("clear",)],
)

# clone-shares-option-tensors
suite.script(
    "BCELoss_6311",
    api="torch::nn::BCELoss",
    make=parity.call(weight=torch.ones([1])),
    calls=[("clone",)],
)
suite.script(
    "BCEWithLogitsLoss_6311",
    api="torch::nn::BCEWithLogitsLoss",
    make=parity.call(weight=torch.ones([1])),
    calls=[("clone",)],
)
suite.script(
    "CrossEntropyLoss_6311",
    api="torch::nn::CrossEntropyLoss",
    make=parity.call(weight=torch.ones([1])),
    calls=[("clone",)],
)
suite.script(
    "Embedding_6704",
    api="torch::nn::Embedding",
    make=parity.call(num_embeddings=1, embedding_dim=1, _weight=torch.ones([1, 1])),
    calls=[("clone",)],
)
suite.script(
    "EmbeddingBag_6704",
    api="torch::nn::EmbeddingBag",
    make=parity.call(num_embeddings=1, embedding_dim=1, _weight=torch.ones([1, 1])),
    calls=[("clone",)],
)
suite.script(
    "FractionalMaxPool2d_9683",
    api="torch::nn::FractionalMaxPool2d",
    make=parity.call((1, 1), output_ratio=0.5, _random_samples=torch.ones([1, 1, 1])),
    calls=[("clone",)],
)
suite.script(
    "FractionalMaxPool3d_9683",
    api="torch::nn::FractionalMaxPool3d",
    make=parity.call(
        1, output_ratio=0.5, _random_samples=torch.ones([1, 1, 1], dtype=torch.float64)
    ),
    calls=[("clone",)],
)
suite.script(
    "MultiLabelSoftMarginLoss_6311",
    api="torch::nn::MultiLabelSoftMarginLoss",
    make=parity.call(weight=torch.ones([1])),
    calls=[("clone",)],
)
suite.script(
    "MultiMarginLoss_6311",
    api="torch::nn::MultiMarginLoss",
    make=parity.call(weight=torch.ones([1])),
    calls=[("clone",)],
)
suite.script(
    "NLLLoss_6311",
    api="torch::nn::NLLLoss",
    make=parity.call(weight=torch.ones([1])),
    calls=[("clone",)],
)

# optimizer-group-default
suite.script(
    "Adagrad_0214",
    api="torch::optim::Adagrad",
    make=parity.call([{"params": [torch.ones([1])], "lr": 0.01}], lr=0.3),
    calls=[("step", 1)],
)
suite.script(
    "Adam_0214",
    api="torch::optim::Adam",
    make=parity.call([{"params": [torch.ones([1], dtype=torch.float64)], "lr": 0.001}], lr=0.3),
    calls=[("step", 1)],
)
suite.script(
    "AdamW_9662",
    api="torch::optim::AdamW",
    make=parity.call([{"params": [torch.ones([1])], "amsgrad": False}], amsgrad=True),
    calls=[("step", 1)],
)
suite.script(
    "LBFGS_3658",
    api="torch::optim::LBFGS",
    make=parity.call(
        [{"params": [torch.ones([1], dtype=torch.float64)], "tolerance_grad": 1e-07}],
        tolerance_grad=torch.inf,
    ),
    calls=[("step", parity.call(1, closure=True))],
)
suite.script(
    "RMSprop_0214",
    api="torch::optim::RMSprop",
    make=parity.call([{"params": [torch.ones([1])], "lr": 0.01}], lr=0.1),
    calls=[("step", 1)],
)
suite.script(
    "SGD_0214",
    api="torch::optim::SGD",
    make=parity.call([{"params": [torch.ones([1])], "lr": 0.001}], lr=0.1),
    calls=[("step", 1)],
)

# optimizer-complex
suite.script(
    "Adagrad_1900",
    api="torch::optim::Adagrad",
    make=parity.call(
        [
            torch.tensor(
                [[complex(0.46764660526991575, 0.18874383996474456)]], dtype=torch.complex128
            )
        ]
    ),
    calls=[("step", 1)],
)
suite.script(
    "Adam_1900",
    api="torch::optim::Adam",
    make=parity.call(
        [
            torch.tensor(
                [[complex(0.46764660526991575, 0.18874383996474456)]], dtype=torch.complex128
            )
        ]
    ),
    calls=[("step", 1)],
)
suite.script(
    "AdamW_1900",
    api="torch::optim::AdamW",
    make=parity.call(
        [torch.tensor([complex(1.089648797921442, -0.20748556905971358)], dtype=torch.complex128)]
    ),
    calls=[("step", 1)],
)
suite.script(
    "RMSprop_1900",
    api="torch::optim::RMSprop",
    make=parity.call(
        [
            torch.tensor(
                [[complex(0.46764660526991575, 0.18874383996474456)]], dtype=torch.complex128
            )
        ]
    ),
    calls=[("step", 1)],
)

# sgd-tied-momentum
x = torch.ones([1])
suite.script(
    "SGD_1787",
    api="torch::optim::SGD",
    make=parity.call([x, x], lr=0.1, momentum=0.01),
    calls=[("step", 1)],
)

# lbfgs-group-max-eval
suite.script(
    "LBFGS_5797",
    api="torch::optim::LBFGS",
    make=parity.call([{"params": [torch.ones([1])], "max_eval": None}]),
    calls=[("options",)],
)

# lbfgs-negative-max-iter
suite.script(
    "LBFGS_6890",
    api="torch::optim::LBFGS",
    make=parity.call([torch.ones([1, 1], dtype=torch.float64)], max_iter=-1),
    calls=[("options",)],
)

# lbfgs-line-search-budget
suite.script(
    "LBFGS_0352",
    api="torch::optim::LBFGS",
    make=parity.call(
        [torch.ones([1], dtype=torch.float64)], line_search_fn="strong_wolfe", lr=torch.inf
    ),
    calls=[("step", parity.call(1, closure=True))],
)
suite.script(
    "LBFGS_7827",
    api="torch::optim::LBFGS",
    make=parity.call(
        [torch.linspace(-1, 2, 3, dtype=torch.float64)], line_search_fn="strong_wolfe", max_eval=1
    ),
    calls=[("step", parity.call(2, closure=True))],
)

# step-lr-late
suite.script(
    "StepLR_4856",
    api="torch::optim::StepLR",
    make=parity.call([1.0], step_size=1),
    calls=[("step", [1.0])],
)

# plateau-added-group
suite.script(
    "ReduceLROnPlateauScheduler_0880",
    api="torch::optim::ReduceLROnPlateauScheduler",
    make=parity.call([1e-08], patience=1, min_lr=2.0),
    calls=[("add_param_group", 0.75), ("step", [1.0, 1.0, 1.0])],
)

# plateau-max-absolute
suite.script(
    "ReduceLROnPlateauScheduler_0207",
    api="torch::optim::ReduceLROnPlateauScheduler",
    make=parity.call([1.0], patience=0, mode="max", threshold_mode="abs"),
    calls=[("step", [1.0, 1.0])],
)

# plateau-max-start
suite.script(
    "ReduceLROnPlateauScheduler_0927",
    api="torch::optim::ReduceLROnPlateauScheduler",
    make=parity.call([0.5], patience=0, mode="max"),
    calls=[("step", [-1.125])],
)

# plateau-float-metric
suite.script(
    "ReduceLROnPlateauScheduler_5061",
    api="torch::optim::ReduceLROnPlateauScheduler",
    make=parity.call([1e-08], threshold=0.0),
    calls=[
        ("step", [1.0, 2.0, 1.0, 0.99999999, 0.99999999, 1.0]),
        ("set_lr", 0.75),
        ("step", [1.0, 1.0, 1.0, 1.0, 1.0, 1.0]),
    ],
)

# distributed-sampler-out-of-range
suite.script(
    "DistributedRandomSampler_1731",
    api="torch::data::samplers::DistributedRandomSampler",
    make=parity.call(1, num_replicas=3),
    calls=[("properties", 1)],
)

# distributed-sampler-drops-the-same
suite.script(
    "DistributedRandomSampler_7139",
    api="torch::data::samplers::DistributedRandomSampler",
    make=parity.call(3, num_replicas=2, drop_last=True),
    calls=[("properties", 1)],
)

# orthogonal-default-dtype
suite.function(
    "orthogonal__0162",
    python=nn.init.orthogonal_,
    inputs=[(torch.ones([3, 2, 3], dtype=torch.float64),)],
)

# lp-pool-integer-input
suite.function(
    "lp_pool1d_8058",
    python=F.lp_pool1d,
    inputs=[
        parity.call(torch.tensor([[[0, 0], [0, 0]], [[0, 0], [-1, 0]]]), norm_type=1, kernel_size=2)
    ],
)
suite.function(
    "lp_pool2d_8058",
    python=F.lp_pool2d,
    inputs=[parity.call(torch.tensor([[[[-1, 0], [-3, 0]]]]), norm_type=2, kernel_size=2)],
)
suite.function(
    "lp_pool3d_8058",
    python=F.lp_pool3d,
    inputs=[
        parity.call(torch.tensor([[[[[0], [0]], [[1], [0]]]]]), norm_type=1, kernel_size=(2, 2, 1))
    ],
)

# l1-loss-scalar-dtype
suite.function(
    "l1_loss_1270",
    python=F.l1_loss,
    inputs=[(torch.ones([1, 1]), torch.ones([], dtype=torch.float64))],
)
suite.module(
    "L1Loss_1270",
    python=nn.L1Loss,
    inputs=[(torch.ones([1, 1, 1]), torch.ones([], dtype=torch.float64))],
    modes=["eval"],
)

# smooth-l1-zero-beta
x = torch.ones([1, 1])
suite.function("smooth_l1_loss_3493", python=F.smooth_l1_loss, inputs=[parity.call(x, x, beta=0)])
suite.module(
    "SmoothL1Loss_3493",
    python=partial(nn.SmoothL1Loss, beta=0.0),
    inputs=[(torch.tensor([[0.16588302]]), torch.tensor([[0.16588302]]))],
    modes=["eval"],
)

# cross-map-lrn-even-size
suite.module(
    "CrossMapLRN2d_5714",
    python=partial(nn.CrossMapLRN2d, size=4),
    inputs=[(torch.tensor([[[[8.9]], [[12.3]]]]),)],
    modes=["eval"],
)

# adaptive-softmax-width
suite.module(
    "AdaptiveLogSoftmaxWithLoss_1654",
    python=partial(
        nn.AdaptiveLogSoftmaxWithLoss, in_features=1, n_classes=2, cutoffs=[1], div_value=0.1
    ),
    inputs=[(torch.ones([1, 1]), torch.zeros([1], dtype=torch.int64))],
    modes=["eval"],
)

# attention-all-padding
suite.function(
    "multi_head_attention_forward_5615",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 2, 4]),
            torch.ones([1, 2, 4]),
            torch.ones([1, 2, 4]),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4]),
            in_proj_bias=torch.ones([12]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4]),
            out_proj_bias=torch.ones([1]),
            key_padding_mask=torch.tensor([[False], [True]]),
        )
    ],
)
suite.module(
    "MultiheadAttention_8945",
    python=partial(nn.MultiheadAttention, embed_dim=1, num_heads=1),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1]),
            torch.ones([1, 1, 1]),
            torch.linspace(-1, 2, 1).view([1, 1, 1]),
            key_padding_mask=torch.ones([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "Transformer_7331",
    python=partial(nn.Transformer, d_model=1, nhead=1),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1]),
            torch.ones([1, 1, 1]),
            src_key_padding_mask=torch.ones([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerDecoder_6748",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[
        parity.call(
            torch.ones([1, 1, 4]),
            torch.ones([1, 1, 4]),
            memory_key_padding_mask=torch.ones([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_7912",
    python=partial(nn.TransformerDecoderLayer, d_model=1, nhead=1),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1]),
            torch.ones([1, 1, 1]),
            tgt_key_padding_mask=torch.ones([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerEncoder_0519",
    python=partial(
        nn.TransformerEncoder,
        encoder_layer=nn.TransformerEncoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="relu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[
        parity.call(torch.ones([1, 2, 4]), src_key_padding_mask=torch.tensor([[False], [True]]))
    ],
    modes=["eval"],
)
suite.module(
    "TransformerEncoderLayer_7331",
    python=partial(nn.TransformerEncoderLayer, d_model=1, nhead=1),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1]), src_key_padding_mask=torch.ones([1, 1], dtype=torch.bool)
        )
    ],
    modes=["eval"],
)

# attention-half-overflow
x = torch.tensor([[[-10000.0]]], dtype=torch.float16)
suite.module(
    "Transformer_8214",
    python=partial(nn.Transformer, 1, 1, 1, 1, dtype=torch.float16),
    inputs=[(x, x)],
    modes=["eval"],
)
suite.module(
    "TransformerDecoder_4399",
    python=partial(nn.TransformerDecoder, nn.TransformerDecoderLayer(1, 1), 1, dtype=torch.float16),
    inputs=[(x, x)],
    modes=["eval"],
)
suite.module(
    "MultiheadAttention_8214",
    python=partial(nn.MultiheadAttention, 1, 1, dtype=torch.float16),
    inputs=[parity.call(x, x, x, need_weights=False)],
    modes=["eval"],
)
weights = [torch.ones(shape, dtype=torch.float16) for shape in ([3, 1], [3], [1, 1], [1])]
suite.function(
    "multi_head_attention_forward_8214",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            x, x, x, 1, 1, *weights[:2], None, None, False, 0.0, *weights[2:], need_weights=False
        )
    ],
)
suite.module(
    "TransformerEncoderLayer_8214",
    python=partial(nn.TransformerEncoderLayer, 1, 1, dtype=torch.float16),
    inputs=[(torch.tensor([[[-10000.0]]], dtype=torch.float16),)],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_4399",
    python=partial(nn.TransformerDecoderLayer, d_model=1, nhead=1, dtype=torch.float16),
    inputs=[
        (
            torch.tensor([[[-10000.0]]], dtype=torch.float16),
            torch.ones([1, 1, 1], dtype=torch.float16),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerEncoder_0162",
    python=partial(
        nn.TransformerEncoder,
        nn.TransformerEncoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=16,
            dropout=0.0,
            activation="relu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        1,
        dtype=torch.float16,
    ),
    inputs=[(torch.tensor([[[-10000.0, -4.0, -6.8, -10000.0]]], dtype=torch.float16),)],
    modes=["eval"],
)

# embedding-bag-pretrained-last-offset
suite.script(
    "EmbeddingBag_1990",
    api="torch::nn::EmbeddingBag",
    make=parity.call(num_embeddings=1, embedding_dim=1),
    calls=[
        ("from_pretrained", parity.call(torch.ones([1, 1]), include_last_offset=True)),
        (
            "forward",
            parity.call(
                torch.zeros([1], dtype=torch.int64), offsets=torch.zeros([1], dtype=torch.int64)
            ),
        ),
    ],
)

# lbfgs-no-history
suite.script(
    "LBFGS_8597",
    api="torch::optim::LBFGS",
    make=parity.call([torch.ones([1, 1])], history_size=0),
    calls=[("step", parity.call(1, closure=True))],
)

# optimizer-reload-tied
x = torch.ones([1], dtype=torch.float64)
suite.script(
    "SGD_6120",
    api="torch::optim::SGD",
    make=parity.call([x, x], momentum=0.5, dampening=0.5),
    calls=["step", "reload", "step"],
)
x = torch.ones([1], dtype=torch.float64)
suite.script(
    "Adagrad_0733",
    api="torch::optim::Adagrad",
    make=parity.call([x, x]),
    calls=[("reload",), ("step", parity.call(1, unused=0))],
)
x = torch.ones([1])
suite.script(
    "Adam_6744",
    api="torch::optim::Adam",
    make=parity.call([x, x]),
    calls=[("step", 1), ("reload",), ("step", 1)],
)
x = torch.ones([1], dtype=torch.float64)
suite.script(
    "AdamW_6744",
    api="torch::optim::AdamW",
    make=parity.call([x, x]),
    calls=[("step", 1), ("reload",), ("step", 1)],
)
x = torch.ones([1], dtype=torch.float64)
suite.script(
    "LBFGS_7683",
    api="torch::optim::LBFGS",
    make=parity.call([x, x], tolerance_grad=1.0),
    calls=[
        ("step", parity.call(1, closure=True)),
        ("reload",),
        ("step", parity.call(1, closure=True)),
    ],
)
x = torch.ones([1])
suite.script(
    "RMSprop_6744",
    api="torch::optim::RMSprop",
    make=parity.call([x, x]),
    calls=[("step", 1), ("reload",), ("step", 1)],
)

# step-lr-zero
suite.script(
    "StepLR_2163",
    api="torch::optim::StepLR",
    make=parity.call([], step_size=0),
    calls=[("step", [1.0, 1.0])],
)

# distributed-sampler-no-replicas
suite.script(
    "DistributedRandomSampler_3015",
    api="torch::data::samplers::DistributedRandomSampler",
    make=parity.call(1, num_replicas=0),
    calls=[("order", 1, 1)],
)
suite.script(
    "DistributedSequentialSampler_3015",
    api="torch::data::samplers::DistributedSequentialSampler",
    make=parity.call(1, num_replicas=0),
    calls=[("order", 1, 1)],
)

# orthogonal-empty
suite.function("orthogonal__5899", python=nn.init.orthogonal_, inputs=[(torch.ones([0, 1]),)])

# attention-short-projection, which reads stale memory and so does not crash every time
x = torch.ones([1, 1, 1])
suite.function(
    "multi_head_attention_forward_0815",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            x,
            x,
            x,
            embed_dim_to_check=1,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([1, 1]),
            in_proj_bias=torch.ones([1]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 1]),
            out_proj_bias=torch.ones([1]),
        )
    ]
    * 8,
)

# attention-negative-dropout
suite.function(
    "multi_head_attention_forward_6886",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 2, 2]),
            torch.ones([1, 2, 2]),
            torch.linspace(-1, 2, 4).view([1, 2, 2]),
            2,
            1,
            torch.ones([6, 2]),
            torch.ones([5]),
            torch.ones([2]),
            torch.ones([2]),
            False,
            3.0,
            torch.ones([1, 2]),
            torch.ones([1]),
            training=False,
        )
    ],
)

# local-response-norm-empty
suite.function(
    "local_response_norm_5376",
    python=F.local_response_norm,
    inputs=[parity.call(torch.ones([0, 1, 1], dtype=torch.int64), size=1)],
)
suite.function(
    "local_response_norm_3650", python=F.local_response_norm, inputs=[(torch.ones([1, 1, 0]), 1)]
)
suite.module(
    "LocalResponseNorm_8112",
    python=partial(nn.LocalResponseNorm, size=1),
    inputs=[(torch.ones([1, 1, 0]),)],
    modes=["eval"],
)

# max-unpool-spatial-output-size
suite.function(
    "max_unpool1d_4236",
    python=F.max_unpool1d,
    inputs=[
        parity.call(
            torch.ones([1, 4]),
            torch.zeros([1, 4], dtype=torch.int64),
            kernel_size=2,
            output_size=[7],
        )
    ],
)
suite.function(
    "max_unpool2d_2699",
    python=F.max_unpool2d,
    inputs=[
        parity.call(
            torch.ones([1, 4, 3]),
            torch.zeros([1, 4, 3], dtype=torch.int64),
            kernel_size=3,
            stride=2,
            padding=1,
            output_size=[7, 6],
        )
    ],
)
suite.function(
    "max_unpool3d_2699",
    python=F.max_unpool3d,
    inputs=[
        parity.call(
            torch.ones([1, 4, 3, 3]),
            torch.zeros([1, 4, 3, 3], dtype=torch.int64),
            kernel_size=3,
            stride=2,
            padding=1,
            output_size=[7, 6, 5],
        )
    ],
)
suite.module(
    "MaxUnpool2d_2699",
    python=partial(nn.MaxUnpool2d, kernel_size=3, stride=2, padding=1),
    inputs=[
        parity.call(
            torch.ones([1, 4, 3]), torch.zeros([1, 4, 3], dtype=torch.int64), output_size=[7, 6]
        )
    ],
    modes=["eval"],
)

# zero-width-initialisation
suite.module(
    "AdaptiveLogSoftmaxWithLoss_3657",
    python=partial(
        nn.AdaptiveLogSoftmaxWithLoss,
        in_features=4,
        n_classes=3,
        cutoffs=[1, 2],
        dtype=torch.float64,
    ),
    inputs=[(torch.ones([1, 4], dtype=torch.float64), torch.zeros([1], dtype=torch.int64))],
    modes=["eval"],
)

# module-register-again
suite.script(
    "Module_3149",
    api="torch::nn::Module",
    calls=[
        ("add_module", parity.call(key="a", item=1)),
        ("add_module", parity.call(key="a", item=1)),
    ],
)

# module-list-insert-past-end
suite.script(
    "ModuleList_9926", api="torch::nn::ModuleList", calls=[("insert", parity.call(index=1, item=1))]
)

# parameter-container-clone
suite.script(
    "ParameterDict_6803",
    api="torch::nn::ParameterDict",
    calls=[("set", parity.call(key="d", item=0)), ("clone",)],
)
suite.script(
    "ParameterList_1187",
    api="torch::nn::ParameterList",
    calls=[("append", parity.call(item=0)), ("clone",)],
)

# parameter-dict-update
suite.script(
    "ParameterDict_6428",
    api="torch::nn::ParameterDict",
    calls=[("update", parity.call(key="c", item=0))],
)

# sequential-empty
suite.script("Sequential_7108", api="torch::nn::Sequential", calls=[("forward",)])

# adagrad-added-group
suite.script(
    "Adagrad_5456",
    api="torch::optim::Adagrad",
    make=parity.call([{"params": [torch.ones([1, 1])]}]),
    calls=[("add_param_group", {"params": [torch.ones([1])]}), ("step", 1)],
)

# lbfgs-complex
suite.script(
    "LBFGS_5653",
    api="torch::optim::LBFGS",
    make=parity.call(
        [torch.tensor([complex(1.089648797921442, -0.20748556905971358)], dtype=torch.complex128)]
    ),
    calls=[("step", parity.call(1, closure=True))],
)

# lbfgs-save-early
suite.script(
    "LBFGS_7833",
    api="torch::optim::LBFGS",
    make=parity.call([torch.ones([1])]),
    calls=[("step", parity.call(1, closure=True)), ("reload",)],
)

# init-empty
suite.function(
    "kaiming_normal__3414", python=nn.init.kaiming_normal_, inputs=[(torch.ones([1, 0, 1, 1, 1]),)]
)
suite.function(
    "kaiming_uniform__3414", python=nn.init.kaiming_uniform_, inputs=[(torch.ones([1, 0, 1]),)]
)
suite.function(
    "orthogonal__3779",
    python=nn.init.orthogonal_,
    inputs=[(torch.ones([1, 0], dtype=torch.uint8),)],
)
suite.function(
    "xavier_normal__3414", python=nn.init.xavier_normal_, inputs=[(torch.ones([0, 1, 1]),)]
)
suite.function(
    "xavier_uniform__3414", python=nn.init.xavier_uniform_, inputs=[(torch.ones([0, 1, 1, 1]),)]
)

# sparse-share
suite.function(
    "sparse__7488",
    python=nn.init.sparse_,
    inputs=[(torch.ones([1, 0]), torch.inf)],
)
suite.function("sparse__6699", python=nn.init.sparse_, inputs=[(torch.ones([1, 1]), 2.0)])

# attention-empty
suite.function(
    "multi_head_attention_forward_3578",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 0, 1]),
            torch.ones([1, 0, 1]),
            torch.ones([1, 0, 1]),
            embed_dim_to_check=1,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([3, 1]),
            in_proj_bias=torch.ones([3]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 1]),
            out_proj_bias=torch.ones([1]),
        )
    ],
)
x = torch.ones([1, 0, 1])
suite.module(
    "MultiheadAttention_1983",
    python=partial(nn.MultiheadAttention, embed_dim=1, num_heads=1),
    inputs=[(x, x, x)],
    modes=["eval"],
)
suite.module(
    "Transformer_1882",
    python=partial(nn.Transformer, d_model=1, nhead=1),
    inputs=[(torch.ones([1, 0, 1]), torch.ones([1, 0, 1]))],
    modes=["eval"],
)
suite.module(
    "TransformerDecoder_8732",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[(torch.ones([1, 0, 4]), torch.ones([1, 0, 4]))],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_0989",
    python=partial(nn.TransformerDecoderLayer, 1, 1),
    inputs=[(torch.ones([1, 0, 1]), torch.ones([1, 0, 1]))],
    modes=["eval"],
)
suite.module(
    "TransformerEncoder_0989",
    python=partial(
        nn.TransformerEncoder,
        nn.TransformerEncoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=16,
            dropout=0.0,
            activation="relu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        1,
    ),
    inputs=[(torch.ones([1, 0, 4]),)],
    modes=["eval"],
)
suite.module(
    "TransformerEncoderLayer_0989",
    python=partial(nn.TransformerEncoderLayer, 1, 1),
    inputs=[(torch.ones([1, 0, 1]),)],
    modes=["eval"],
)

# adaptive-pool-rank
suite.function(
    "adaptive_avg_pool2d_4410", python=F.adaptive_avg_pool2d, inputs=[(torch.ones([1, 1]), 1)]
)
suite.function(
    "adaptive_avg_pool3d_4410", python=F.adaptive_avg_pool3d, inputs=[(torch.ones([1, 1, 1]), 1)]
)
suite.module(
    "AdaptiveAvgPool3d_4410",
    python=partial(nn.AdaptiveAvgPool3d, 1),
    inputs=[(torch.ones([1, 1, 1]),)],
    modes=["eval"],
)
suite.module(
    "AdaptiveAvgPool2d_6264",
    python=partial(nn.AdaptiveAvgPool2d, 1),
    inputs=[(torch.ones([1, 1]),)],
    modes=["eval"],
)

# conv-no-channels
suite.module(
    "Conv1d_8336",
    python=partial(nn.Conv1d, in_channels=0, out_channels=1, kernel_size=(1,)),
    inputs=[(torch.ones([1, 0, 1]),)],
    modes=["eval"],
)
suite.module(
    "Conv2d_8336",
    python=partial(nn.Conv2d, in_channels=0, out_channels=1, kernel_size=(1, 1)),
    inputs=[(torch.ones([1, 0, 1, 1]),)],
    modes=["eval"],
)
suite.module(
    "Conv3d_6322",
    python=partial(nn.Conv3d, in_channels=0, out_channels=1, kernel_size=(1, 1, 1), bias=False),
    inputs=[(torch.ones([1, 0, 1, 1, 1]),)],
    modes=["eval"],
)

# conv-transpose-unbatched-output-size
suite.module(
    "ConvTranspose1d_2657",
    python=partial(nn.ConvTranspose1d, 1, 1, 3),
    inputs=[parity.call(torch.ones([1, 3]), output_size=[1, 5])],
    modes=["eval"],
)
suite.module(
    "ConvTranspose2d_5912",
    python=partial(nn.ConvTranspose2d, in_channels=1, out_channels=1, kernel_size=(3, 2), stride=2),
    inputs=[parity.call(torch.ones([1, 7, 6]), output_size=[15, 12])],
    modes=["eval"],
)
suite.module(
    "ConvTranspose3d_5912",
    python=partial(
        nn.ConvTranspose3d, in_channels=1, out_channels=1, kernel_size=(3, 2, 1), stride=2
    ),
    inputs=[parity.call(torch.ones([1, 7, 6, 5]), output_size=[15, 12, 9])],
    modes=["eval"],
)

# attention-half-padding-mask
suite.function(
    "multi_head_attention_forward_7428",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 1, 4], dtype=torch.bfloat16),
            torch.ones([1, 1, 4], dtype=torch.bfloat16),
            torch.ones([1, 1, 4], dtype=torch.bfloat16),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4], dtype=torch.bfloat16),
            in_proj_bias=torch.ones([12], dtype=torch.bfloat16),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4], dtype=torch.bfloat16),
            out_proj_bias=torch.ones([1], dtype=torch.bfloat16),
            key_padding_mask=torch.zeros([1, 1], dtype=torch.bool),
        )
    ],
)
suite.module(
    "MultiheadAttention_5956",
    python=partial(nn.MultiheadAttention, embed_dim=1, num_heads=1, dtype=torch.bfloat16),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            key_padding_mask=torch.zeros([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "Transformer_6742",
    python=partial(nn.Transformer, d_model=1, nhead=1, dtype=torch.bfloat16),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            src_key_padding_mask=torch.zeros([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerDecoder_3901",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
        dtype=torch.bfloat16,
    ),
    inputs=[
        parity.call(
            torch.ones([1, 1, 4], dtype=torch.bfloat16),
            torch.ones([1, 1, 4], dtype=torch.bfloat16),
            tgt_key_padding_mask=torch.ones([1, 1], dtype=torch.bfloat16),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_3096",
    python=partial(nn.TransformerDecoderLayer, d_model=1, nhead=1, dtype=torch.bfloat16),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            memory_key_padding_mask=torch.zeros([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerEncoder_4537",
    python=partial(
        nn.TransformerEncoder,
        encoder_layer=nn.TransformerEncoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="relu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
        dtype=torch.bfloat16,
    ),
    inputs=[
        parity.call(
            torch.ones([1, 1, 4], dtype=torch.bfloat16),
            src_key_padding_mask=torch.zeros([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerEncoderLayer_6742",
    python=partial(nn.TransformerEncoderLayer, d_model=1, nhead=1, dtype=torch.bfloat16),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            src_key_padding_mask=torch.zeros([1, 1], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)

# attention-bias-rank
x = torch.ones([3, 2, 4])
suite.function(
    "multi_head_attention_forward_0343",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            x,
            torch.ones([2, 2, 4]),
            torch.ones([2, 2, 4]),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4]),
            in_proj_bias=x,
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4]),
            out_proj_bias=torch.ones([1]),
        )
    ],
)

# lbfgs-negative-history
suite.script(
    "LBFGS_9862",
    api="torch::optim::LBFGS",
    make=parity.call([torch.ones([1, 1], dtype=torch.float64)], lr=torch.inf, history_size=-1),
    calls=[("step", parity.call(1, closure=True))],
)

# attention-complex
suite.function(
    "multi_head_attention_forward_9600",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 1, 4], dtype=torch.complex128),
            torch.ones([0, 1, 4], dtype=torch.complex128),
            torch.ones([0, 1, 4], dtype=torch.complex128),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([10, 4], dtype=torch.complex128),
            in_proj_bias=torch.ones([10], dtype=torch.complex128),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4], dtype=torch.complex128),
            out_proj_bias=torch.ones([1], dtype=torch.complex128),
            need_weights=False,
        )
    ],
)

# upsample-zero-scale
suite.module(
    "Upsample_3954",
    python=partial(nn.Upsample, size=(3, 4), scale_factor=0.0),
    inputs=[(torch.ones([1, 1, 1, 1]),)],
    modes=["eval"],
)

# transformer-initial-draws
suite.module(
    "Transformer_1882",
    python=partial(nn.Transformer, d_model=1, nhead=1),
    inputs=[
        (torch.ones([1, 0, 1], dtype=torch.float64), torch.ones([1, 0, 1], dtype=torch.float64))
    ],
    modes=["eval"],
)

# module-clone-draws
suite.script(
    "Module_6755",
    api="torch::nn::Module",
    calls=[("clone_item", parity.call(item=1, then_draw=True))],
)

# random-sampler-order
suite.script(
    "DistributedRandomSampler_6198",
    api="torch::data::samplers::DistributedRandomSampler",
    make=parity.call(3),
    calls=[("order", 0, 1)],
)
suite.script(
    "RandomSampler_6198",
    api="torch::data::samplers::RandomSampler",
    make=parity.call(2),
    calls=[("order", 1, 1)],
)

# distributed-sampler-blocks
suite.script(
    "DistributedSequentialSampler_4654",
    api="torch::data::samplers::DistributedSequentialSampler",
    make=parity.call(3, num_replicas=2),
    calls=[("order", 0, 1)],
)

# attention-rank-check
x = torch.ones([1, 1, 1, 1])
suite.module(
    "MultiheadAttention_2347",
    python=partial(nn.MultiheadAttention, embed_dim=1, num_heads=1),
    inputs=[(torch.ones([1, 1, 1]), x, x)],
    modes=["eval"],
)

# instance-norm-one-element-check
suite.function(
    "instance_norm_1025",
    python=F.instance_norm,
    inputs=[
        parity.call(torch.ones([1, 1]), running_mean=torch.ones([1]), running_var=torch.ones([1]))
    ],
)
suite.module(
    "InstanceNorm1d_2632",
    python=partial(nn.InstanceNorm1d, 1),
    inputs=[(torch.ones([1, 1]),)],
    modes=["train"],
)

# module-name-check
suite.script(
    "Module_6744",
    api="torch::nn::Module",
    calls=[("register_parameter", parity.call(key="train", item=1))],
)

# module-load-shape-check
suite.script(
    "MultiLabelSoftMarginLoss_3039",
    api="torch::nn::MultiLabelSoftMarginLoss",
    make=parity.call(weight=torch.tensor([0.7245531923981877], dtype=torch.float64).expand([4])),
    calls=[("reload",)],
)
suite.script("Module_4396", api="torch::nn::Module", calls=[("load_item", parity.call(width=2))])

# optimizer-empty-check
suite.script("LBFGS_4021", api="torch::optim::LBFGS", make=parity.call([]), calls=["options"])
suite.script("Adagrad_2289", api="torch::optim::Adagrad", make=parity.call([]), calls=[("step", 1)])
suite.script("Adam_2289", api="torch::optim::Adam", make=parity.call([]), calls=[("step", 1)])
suite.script("AdamW_2289", api="torch::optim::AdamW", make=parity.call([]), calls=[("step", 1)])
suite.script("RMSprop_2289", api="torch::optim::RMSprop", make=parity.call([]), calls=[("step", 1)])
suite.script("SGD_2289", api="torch::optim::SGD", make=parity.call([]), calls=[("step", 1)])

# optimizer-overlap-check
x = torch.ones([1])
suite.script(
    "Adagrad_3477",
    api="torch::optim::Adagrad",
    make=parity.call([{"params": [x]}, {"params": [x]}]),
    calls=[("step", 1)],
)
x = torch.ones([1])
suite.script(
    "Adam_3477",
    api="torch::optim::Adam",
    make=parity.call([{"params": [x]}, {"params": [x]}]),
    calls=[("step", 1)],
)
x = torch.ones([1])
suite.script(
    "AdamW_3477",
    api="torch::optim::AdamW",
    make=parity.call([{"params": [x]}, {"params": [x]}]),
    calls=[("step", 1)],
)
x = torch.ones([1])
suite.script(
    "RMSprop_3477",
    api="torch::optim::RMSprop",
    make=parity.call([{"params": [x]}, {"params": [x]}]),
    calls=[("step", 1)],
)
x = torch.ones([1])
suite.script(
    "SGD_3477",
    api="torch::optim::SGD",
    make=parity.call([{"params": [x]}, {"params": [x]}]),
    calls=[("step", 1)],
)

# adam-group-betas-check
suite.script(
    "Adam_7739",
    api="torch::optim::Adam",
    make=parity.call([{"params": [torch.ones([1])], "betas": (1.0, 0.5)}]),
    calls=[("step", 1)],
)
suite.script(
    "AdamW_9370",
    api="torch::optim::AdamW",
    make=parity.call([{"params": [torch.ones([1, 1])]}]),
    calls=[("add_param_group", {"params": [torch.ones([1])], "betas": (1.0, 0.5)}), ("step", 1)],
)

# lbfgs-rate-check
suite.script(
    "LBFGS_0453",
    api="torch::optim::LBFGS",
    make=parity.call([torch.ones([1, 1])], lr=-0.1),
    calls=[("step", parity.call(1, closure=True))],
)

# distributed-sampler-rank-check
suite.script(
    "DistributedRandomSampler_5749",
    api="torch::data::samplers::DistributedRandomSampler",
    make=parity.call(1, rank=1),
    calls=[("order", 1, 1)],
)
suite.script(
    "DistributedSequentialSampler_5749",
    api="torch::data::samplers::DistributedSequentialSampler",
    make=parity.call(1, rank=1),
    calls=[("order", 1, 1)],
)

# sampler-batch-size-check
suite.script(
    "DistributedRandomSampler_7602",
    api="torch::data::samplers::DistributedRandomSampler",
    make=parity.call(0),
    calls=[("properties", 0)],
)
suite.script(
    "DistributedSequentialSampler_4697",
    api="torch::data::samplers::DistributedSequentialSampler",
    make=parity.call(1, num_replicas=2, drop_last=True),
    calls=[("properties", 0)],
)
suite.script(
    "SequentialSampler_7602",
    api="torch::data::samplers::SequentialSampler",
    make=parity.call(0),
    calls=[("properties", 0)],
)
suite.script(
    "StreamSampler_3250",
    api="torch::data::samplers::StreamSampler",
    make=parity.call(0),
    calls=[("order", 0, 0)],
)

# random-sampler-size-check
suite.script(
    "RandomSampler_7306",
    api="torch::data::samplers::RandomSampler",
    make=parity.call(0),
    calls=[("properties", 1)],
)

# xavier-empty-check
suite.function(
    "xavier_uniform__3955",
    python=nn.init.xavier_uniform_,
    inputs=[(torch.ones([1, 1, 0], dtype=torch.complex128),)],
)
suite.function(
    "xavier_normal__3734", python=nn.init.xavier_normal_, inputs=[(torch.ones([1, 1, 0, 1]),)]
)

# clip-value-no-gradients-check
suite.function("clip_grad_value__6420", python=nn.utils.clip_grad_value_, inputs=[([], 0.5)])

# max-unpool-size-check
suite.function(
    "max_unpool1d_0256",
    python=F.max_unpool1d,
    inputs=[
        parity.call(
            torch.ones([1, 1, 1]),
            torch.zeros([1, 1, 1], dtype=torch.int64),
            kernel_size=2,
            output_size=[1, 1, 7],
            stride=5,
        )
    ],
)
suite.function(
    "max_unpool2d_0283",
    python=F.max_unpool2d,
    inputs=[
        parity.call(
            torch.ones([1, 1, 3, 3]),
            torch.zeros([1, 1, 3, 3], dtype=torch.int64),
            kernel_size=2,
            output_size=[1, 1, 6, 6],
            padding=(0, 1),
        )
    ],
)
suite.function(
    "max_unpool3d_0120",
    python=F.max_unpool3d,
    inputs=[
        parity.call(
            torch.ones([1, 1, 1, 1, 1]),
            torch.zeros([1, 1, 1, 1, 1], dtype=torch.int64),
            kernel_size=3,
            output_size=[1, 1, 1, 6, 2],
        )
    ],
)
suite.module(
    "MaxUnpool1d_0256",
    python=partial(nn.MaxUnpool1d, kernel_size=(1,), stride=3),
    inputs=[
        parity.call(
            torch.ones([2, 2, 2]), torch.zeros([2, 2, 2], dtype=torch.int64), output_size=[1, 1, 7]
        )
    ],
    modes=["eval"],
)
suite.module(
    "MaxUnpool2d_0120",
    python=partial(nn.MaxUnpool2d, kernel_size=2),
    inputs=[
        parity.call(
            torch.ones([2, 2, 2, 2]),
            torch.zeros([2, 2, 2, 2], dtype=torch.int64),
            output_size=[1, 1, 4, 6],
        )
    ],
    modes=["eval"],
)
suite.module(
    "MaxUnpool3d_0120",
    python=partial(nn.MaxUnpool3d, kernel_size=2),
    inputs=[
        parity.call(
            torch.ones([2, 2, 2, 2, 2]),
            torch.zeros([2, 2, 2, 2, 2], dtype=torch.int64),
            output_size=[1, 1, 4, 6, 5],
        )
    ],
    modes=["eval"],
)

# dropout2d-rank-check
suite.function("dropout2d_3839", python=F.dropout2d, inputs=[(torch.ones([1]),)])
suite.module("Dropout2d_3839", python=nn.Dropout2d, inputs=[(torch.ones([1]),)], modes=["train"])

# group-norm-one-element-check
suite.function("group_norm_0645", python=F.group_norm, inputs=[(torch.ones([1, 1]), 1)])
suite.module(
    "GroupNorm_2932",
    python=partial(nn.GroupNorm, 1, 1, affine=False),
    inputs=[(torch.ones([1, 1]),)],
    modes=["eval"],
)

# group-norm-channels-check
suite.module(
    "GroupNorm_1030",
    python=partial(nn.GroupNorm, 2, 1, affine=False),
    inputs=[(torch.ones([1, 2, 1, 1]),)],
    modes=["eval"],
)

# interpolate-align-corners-check
suite.function(
    "interpolate_2618",
    python=F.interpolate,
    inputs=[
        parity.call(
            torch.ones([1, 1, 1, 1]), size=(3, 4), mode="nearest-exact", align_corners=False
        )
    ],
)

# linear-bias-dtype-check
suite.function(
    "linear_9083",
    python=F.linear,
    inputs=[parity.call(torch.ones([1, 1, 1]), torch.ones([1]), bias=torch.ones([1]))],
)
suite.function(
    "multi_head_attention_forward_2609",
    python=F.multi_head_attention_forward,
    inputs=[
        (
            torch.ones([1, 2, 2]),
            torch.ones([1, 2, 2]),
            torch.linspace(-1, 2, 4).view([1, 2, 2]),
            2,
            1,
            torch.ones([6, 2]),
            torch.ones([5]),
            torch.ones([2]),
            torch.ones([2]),
            False,
            0.5,
            torch.ones([1, 2]),
            torch.zeros([1], dtype=torch.bool),
        )
    ],
)

# attention-mask-shape-check
suite.function(
    "multi_head_attention_forward_1079",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 1, 4]),
            torch.ones([1, 1, 4]),
            torch.ones([1, 1, 4]),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4]),
            in_proj_bias=torch.ones([12]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4]),
            out_proj_bias=torch.ones([1]),
            attn_mask=torch.ones([]),
        )
    ],
)
suite.module(
    "MultiheadAttention_2991",
    python=partial(nn.MultiheadAttention, embed_dim=1, num_heads=1),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1]),
            torch.ones([1, 1, 1]),
            torch.ones([1, 1, 1]),
            attn_mask=torch.zeros([], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "Transformer_6863",
    python=partial(nn.Transformer, d_model=1, nhead=1),
    inputs=[parity.call(torch.ones([1, 1, 1]), torch.ones([1, 1, 1]), memory_mask=torch.ones([1]))],
    modes=["eval"],
)
suite.module(
    "TransformerDecoder_3918",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[parity.call(torch.ones([1, 1, 4]), torch.ones([1, 1, 4]), tgt_mask=torch.ones([1]))],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_9322",
    python=partial(nn.TransformerDecoderLayer, d_model=1, nhead=1),
    inputs=[parity.call(torch.ones([1, 1, 1]), torch.ones([1, 1, 1]), tgt_mask=torch.ones([]))],
    modes=["eval"],
)
suite.module(
    "TransformerEncoder_6471",
    python=partial(
        nn.TransformerEncoder,
        encoder_layer=nn.TransformerEncoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="relu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[parity.call(torch.ones([2, 1, 4]), mask=torch.zeros([1, 1], dtype=torch.bool))],
    modes=["eval"],
)
suite.module(
    "TransformerEncoderLayer_4896",
    python=partial(nn.TransformerEncoderLayer, 1, 1),
    inputs=[parity.call(torch.ones([1, 1, 1]), src_mask=torch.ones([]))],
    modes=["eval"],
)

# attention-mask-dtype-check
x = torch.ones([1, 1, 1])
suite.module(
    "TransformerDecoderLayer_8565",
    python=partial(nn.TransformerDecoderLayer, 1, 1),
    inputs=[parity.call(x, x, tgt_mask=torch.zeros([1, 1], dtype=torch.int64))],
    modes=["eval"],
)
suite.module(
    "TransformerEncoder_8565",
    python=partial(
        nn.TransformerEncoder,
        encoder_layer=nn.TransformerEncoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="relu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[parity.call(torch.ones([1, 1, 4]), mask=torch.zeros([1, 1], dtype=torch.int64))],
    modes=["eval"],
)
suite.function(
    "multi_head_attention_forward_8624",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 1, 4]),
            torch.ones([1, 1, 4]),
            torch.ones([1, 1, 4]),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4]),
            in_proj_bias=torch.ones([12]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4]),
            out_proj_bias=torch.ones([1]),
            attn_mask=torch.zeros([1, 1], dtype=torch.int64),
        )
    ],
)
suite.module(
    "MultiheadAttention_5283",
    python=partial(nn.MultiheadAttention, embed_dim=1, num_heads=1, dtype=torch.bfloat16),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            torch.ones([1, 1, 1], dtype=torch.bfloat16),
            attn_mask=torch.ones([1, 1], dtype=torch.float64),
        )
    ],
    modes=["eval"],
)
suite.module(
    "Transformer_9943",
    python=partial(nn.Transformer, d_model=1, nhead=1),
    inputs=[
        parity.call(
            torch.ones([1, 1, 1]),
            torch.ones([1, 1, 1]),
            src_mask=torch.zeros([1, 1], dtype=torch.int64),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerDecoder_0122",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[
        parity.call(
            torch.ones([1, 1, 4]),
            torch.ones([1, 1, 4]),
            tgt_mask=torch.zeros([1, 1], dtype=torch.int32),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerEncoderLayer_8787",
    python=partial(nn.TransformerEncoderLayer, d_model=1, nhead=1),
    inputs=[parity.call(torch.ones([1, 1, 1]), src_mask=torch.zeros([1, 1], dtype=torch.int32))],
    modes=["eval"],
)

# attention-batch-check
suite.module(
    "TransformerDecoder_8964",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[(torch.ones([1, 1, 4]), torch.ones([1, 2, 4]))],
    modes=["eval"],
)
suite.function(
    "multi_head_attention_forward_1697",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 1, 4]),
            torch.ones([1, 2, 4]),
            torch.ones([1, 2, 4]),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4]),
            in_proj_bias=torch.ones([12]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4]),
            out_proj_bias=torch.ones([1]),
        )
    ],
)
suite.module(
    "MultiheadAttention_7331",
    python=partial(nn.MultiheadAttention, embed_dim=2, num_heads=1, kdim=1, vdim=1),
    inputs=[(torch.ones([1, 1, 2]), torch.ones([1, 2, 1]), torch.ones([1, 2, 1]))],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_4419",
    python=partial(nn.TransformerDecoderLayer, 2, 1),
    inputs=[(torch.ones([1, 2, 2]), torch.ones([2, 1, 2]))],
    modes=["eval"],
)

# embedding-bag-index-dtype-check
suite.function(
    "embedding_bag_3163",
    python=F.embedding_bag,
    inputs=[(torch.zeros([1, 1], dtype=torch.bool), torch.ones([2, 1]))],
)
suite.module(
    "EmbeddingBag_0944",
    python=partial(nn.EmbeddingBag, num_embeddings=1, embedding_dim=1),
    inputs=[(torch.zeros([1, 1], dtype=torch.bool),)],
    modes=["eval"],
)

# instance-norm-features-check
suite.module(
    "InstanceNorm1d_4416",
    python=partial(nn.InstanceNorm1d, num_features=1, affine=True),
    inputs=[(torch.ones([1, 2, 0]),)],
    modes=["eval"],
)
suite.module(
    "InstanceNorm2d_4416",
    python=partial(nn.InstanceNorm2d, num_features=1, affine=True),
    inputs=[(torch.ones([1, 0, 1, 1]),)],
    modes=["eval"],
)
suite.module(
    "InstanceNorm3d_4416",
    python=partial(nn.InstanceNorm3d, num_features=1, affine=True),
    inputs=[(torch.ones([1, 0, 1, 1, 1]),)],
    modes=["eval"],
)

# attention-empty-check
suite.module(
    "TransformerEncoderLayer_7441",
    python=partial(nn.TransformerEncoderLayer, d_model=2, nhead=1),
    inputs=[
        parity.call(
            torch.ones([0, 2, 2]), src_key_padding_mask=torch.ones([2, 0], dtype=torch.bool)
        )
    ],
    modes=["eval"],
)

x, padding = torch.ones([0, 2, 2]), torch.ones([2, 0], dtype=torch.bool)
suite.module(
    "TransformerEncoder_7441",
    python=partial(nn.TransformerEncoder, nn.TransformerEncoderLayer(2, 1), 1),
    inputs=[parity.call(x, src_key_padding_mask=padding)],
    modes=["eval"],
)
suite.module(
    "MultiheadAttention_7441",
    python=partial(nn.MultiheadAttention, 2, 1),
    inputs=[(x, x, x, padding, False)],
    modes=["eval"],
)
weights = [torch.ones(shape) for shape in ([6, 2], [6], [2, 2], [2])]
suite.function(
    "multi_head_attention_forward_7441",
    python=F.multi_head_attention_forward,
    inputs=[
        (x, x, x, 2, 1, *weights[:2], None, None, False, 0.0, *weights[2:], False, padding, False)
    ],
)
suite.module(
    "TransformerDecoderLayer_9871",
    python=partial(nn.TransformerDecoderLayer, d_model=2, nhead=1),
    inputs=[
        parity.call(
            torch.ones([0, 2, 2]),
            torch.ones([1, 2, 2]),
            tgt_key_padding_mask=torch.ones([2, 0], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.module(
    "Transformer_9285",
    python=partial(nn.Transformer, d_model=2, nhead=1),
    inputs=[
        parity.call(
            torch.ones([0, 2, 2]),
            torch.ones([0, 2, 2]),
            src_key_padding_mask=torch.ones([2, 0], dtype=torch.bool),
        )
    ],
    modes=["eval"],
)
suite.script(
    "TransformerDecoder_4197",
    api="torch::nn::TransformerDecoder",
    make=parity.call(
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
        dtype=torch.float64,
    ),
    calls=[
        (
            "forward",
            parity.call(
                torch.ones([0, 1, 4], dtype=torch.float64),
                torch.ones([1, 1, 4], dtype=torch.float64),
                tgt_key_padding_mask=torch.ones([1, 0], dtype=torch.bool),
            ),
        )
    ],
)

# lbfgs-zero-rate-check
suite.script(
    "LBFGS_5055",
    api="torch::optim::LBFGS",
    make=parity.call(
        [torch.ones([1, 1], dtype=torch.float64)], line_search_fn="strong_wolfe", lr=0.0
    ),
    calls=[("step", parity.call(1, closure=True))],
)

# attention-no-keys
x, keys = torch.tensor([[[torch.inf]]]), torch.ones([0, 1, 1])
suite.module(
    "Transformer_5562",
    python=partial(nn.Transformer, 1, 1, 1, 1),
    inputs=[(keys, x)],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_5562",
    python=partial(nn.TransformerDecoderLayer, 1, 1),
    inputs=[(x, keys)],
    modes=["eval"],
)
suite.module(
    "MultiheadAttention_5562",
    python=partial(nn.MultiheadAttention, 1, 1),
    inputs=[parity.call(x, keys, keys, need_weights=False)],
    modes=["eval"],
)
weights = [torch.ones(shape) for shape in ([3, 1], [3], [1, 1], [1])]
suite.function(
    "multi_head_attention_forward_5562",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            x,
            keys,
            keys,
            1,
            1,
            *weights[:2],
            None,
            None,
            False,
            0.0,
            *weights[2:],
            need_weights=False,
        )
    ],
)
suite.module(
    "TransformerDecoder_5562",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[(torch.tensor([[[-torch.inf, 0.1, -0.9, -torch.inf]]]), torch.ones([0, 1, 4]))],
    modes=["eval"],
)

# lstm-packed-state-shape
suite.module(
    "LSTM_1029",
    python=partial(nn.LSTM, input_size=1, hidden_size=1),
    inputs=[
        parity.call(
            nn.utils.rnn.pack_sequence([torch.ones([1, 1])]),
            hx=(torch.ones([1, 1, 1]), torch.ones([2, 1, 1])),
        )
    ],
    modes=["eval"],
)

# dropout2d-rank
suite.function(
    "dropout2d_1501",
    python=F.dropout2d,
    inputs=[parity.call(torch.ones([1, 1, 1]).expand([2, 1, 1]), training=False, inplace=True)],
)

# attention-padding-overwrites
x, mask = torch.tensor([[[1.0]], [[torch.nan]]]), torch.ones([2, 2])
masks = {"src_key_padding_mask": torch.tensor([[False, True]])}
suite.module(
    "TransformerEncoderLayer_9506",
    python=partial(nn.TransformerEncoderLayer, 1, 1),
    inputs=[parity.call(x, mask, **masks)],
    modes=["eval"],
)
suite.module(
    "TransformerEncoder_9506",
    python=partial(nn.TransformerEncoder, nn.TransformerEncoderLayer(1, 1), 1),
    inputs=[parity.call(x, mask, **masks)],
    modes=["eval"],
)
suite.module(
    "Transformer_9506",
    python=partial(nn.Transformer, 1, 1, 1, 1),
    inputs=[parity.call(x, x, mask, **masks)],
    modes=["eval"],
)
suite.module(
    "TransformerDecoderLayer_1208",
    python=partial(nn.TransformerDecoderLayer, d_model=1, nhead=1),
    inputs=[
        parity.call(
            torch.ones([3, 1, 1]),
            torch.tensor([[[torch.inf]]]),
            tgt_mask=torch.ones([3, 3]),
            tgt_key_padding_mask=torch.tensor([[False, False, True]]),
        )
    ],
    modes=["eval"],
)
suite.module(
    "TransformerDecoder_2491",
    python=partial(
        nn.TransformerDecoder,
        decoder_layer=nn.TransformerDecoderLayer(
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0.0,
            activation="gelu",
            layer_norm_eps=1e-05,
            batch_first=False,
            norm_first=False,
            bias=True,
        ),
        num_layers=1,
    ),
    inputs=[
        parity.call(
            torch.ones([2, 2, 4]),
            torch.tensor(
                [
                    [
                        [10000.0, torch.inf, torch.inf, 10000.0],
                        [torch.inf, torch.inf, 10000.0, torch.inf],
                    ]
                ]
            ),
            tgt_mask=torch.ones([2, 2]),
            tgt_key_padding_mask=torch.tensor([[True, False], [True, False]]),
        )
    ],
    modes=["eval"],
)
x, keys = torch.ones([1, 1, 1]), torch.tensor([[[1.0]], [[torch.nan]]])
padded = {"value": torch.ones([2, 1, 1]), "key_padding_mask": torch.tensor([[False, True]])}
suite.module(
    "MultiheadAttention_9506",
    python=partial(nn.MultiheadAttention, 1, 1),
    inputs=[parity.call(x, keys, **padded)],
    modes=["eval"],
)
suite.function(
    "multi_head_attention_forward_9506",
    python=F.multi_head_attention_forward,
    inputs=[
        parity.call(
            torch.ones([1, 2, 4]),
            torch.ones([2, 2, 4]),
            torch.tensor(
                [
                    [[-torch.inf, 0.6, -0.1, -torch.inf], [-1.0, -0.3, -torch.inf, 1.1]],
                    [[0.4, -torch.inf, -1.1, -0.8], [-torch.inf, 0.0, 0.6, -torch.inf]],
                ]
            ),
            embed_dim_to_check=4,
            num_heads=1,
            add_zero_attn=False,
            dropout_p=0.0,
            in_proj_weight=torch.ones([12, 4]),
            in_proj_bias=torch.ones([12]),
            bias_k=None,
            bias_v=None,
            out_proj_weight=torch.ones([1, 4]),
            out_proj_bias=torch.ones([1]),
            key_padding_mask=torch.tensor([[False, False], [True, False]]),
        )
    ],
)

# decoder-copy-activation
x = torch.linspace(-1, 2, 4).view([1, 1, 4])
suite.module(
    "TransformerDecoder_2210",
    python=partial(
        nn.TransformerDecoder, nn.TransformerDecoderLayer(4, 1, 2, activation=nn.GELU()), 1
    ),
    inputs=[(x, x)],
    modes=["eval"],
)
suite.script(
    "TransformerDecoderLayer_2210",
    api="torch::nn::TransformerDecoderLayer",
    make=parity.call(4, 1, 2, dropout=0.0, activation=nn.GELU()),
    calls=["clone", ("forward", x, x)],
)

# module-load-dtype
suite.script(
    "Module_7229",
    api="torch::nn::Module",
    calls=[("add_module", "b", 1), ("to", torch.float64), "save", ("to", torch.float32), "load"],
)
suite.script(
    "Module_7228",
    api="torch::nn::Module",
    calls=[
        ("add_module", parity.call(key="b", item=1)),
        ("save",),
        ("to", parity.call(dtype=torch.float64)),
        ("load",),
    ],
)

# module-load-ties
suite.script(
    "Module_5032",
    api="torch::nn::Module",
    calls=[
        ("add_module", parity.call(key="b", item=1)),
        ("add_module", parity.call(key="a", item=1)),
        ("save",),
        ("replace_module", parity.call(key="b", item=2)),
        ("load",),
    ],
)

# module-shared-children
suite.script(
    "Module_1402",
    api="torch::nn::Module",
    calls=[
        ("add_module", parity.call(key="b", item=8)),
        ("add_module", parity.call(key="1", item=8)),
        ("apply",),
    ],
)

# module-clone-plain-child
suite.script(
    "Module_4595",
    api="torch::nn::Module",
    calls=[("clone_subclass", parity.call(child="Module"))],
)

# module-save-keyword
suite.script(
    "Module_1653",
    api="torch::nn::Module",
    calls=[("add_module", parity.call(key="in", item=1)), ("save",), ("load",)],
)

# module-load-keys-check
suite.script(
    "Module_2026",
    api="torch::nn::Module",
    calls=[
        ("add_module", parity.call(key="b", item=1)),
        ("save",),
        ("remove_module", parity.call(key="b")),
        ("load",),
    ],
)

# container-clone-own-tensors
suite.script(
    "Sequential_4791",
    api="torch::nn::Sequential",
    calls=[("register_buffer", parity.call(key="a", item=1, dtype=torch.int64)), ("clone",)],
)
suite.script(
    "ModuleList_0057",
    api="torch::nn::ModuleList",
    calls=[("register_parameter", parity.call(key="d", item=0)), ("clone",)],
)
suite.script(
    "ModuleDict_3917",
    api="torch::nn::ModuleDict",
    calls=[("register_parameter", parity.call(key="d", item=1)), ("clone",)],
)

# optimizer-load-dtype
suite.script(
    "SGD_1443",
    api="torch::optim::SGD",
    make=parity.call([{"params": [torch.ones([1], dtype=torch.float64)], "momentum": 1.0}]),
    calls=[("step", 1), ("reload", torch.float32)],
)
suite.script(
    "LBFGS_5405",
    api="torch::optim::LBFGS",
    make=parity.call([torch.ones([1], dtype=torch.float64)], history_size=1),
    calls=[("step", parity.call(1, closure=True)), ("reload", torch.float32)],
)
suite.script(
    "AdamW_7113",
    api="torch::optim::AdamW",
    make=parity.call([torch.ones([1], dtype=torch.float64)]),
    calls=[("step", 1), ("reload", torch.float32)],
)
suite.script(
    "Adam_7510",
    api="torch::optim::Adam",
    make=parity.call([torch.ones([1], dtype=torch.float64)]),
    calls=[("step", 1), ("reload", torch.float32)],
)
suite.script(
    "Adagrad_2056",
    api="torch::optim::Adagrad",
    make=parity.call([torch.ones([1], dtype=torch.float64)]),
    calls=[("step", 1), ("reload", torch.float32)],
)

# optimizer-load-keeps-state
suite.script(
    "Adam_4512",
    api="torch::optim::Adam",
    make=parity.call([torch.ones([2], dtype=torch.float64)]),
    calls=[("save",), ("step", 2), ("step", 2), ("load",), ("step", 1)],
)
suite.script(
    "SGD_9844",
    api="torch::optim::SGD",
    make=parity.call([torch.ones([1], dtype=torch.float64)], momentum=0.1),
    calls=[("save",), ("step", 1), ("load",), ("step", 1)],
)
suite.script(
    "AdamW_3251",
    api="torch::optim::AdamW",
    make=parity.call([torch.ones([2], dtype=torch.float64)]),
    calls=[("save",), ("step", 2), ("step", 2), ("load",), ("step", 1)],
)

# plateau-min-start
suite.script(
    "ReduceLROnPlateauScheduler_1525",
    api="torch::optim::ReduceLROnPlateauScheduler",
    make=parity.call([0.5], threshold=1.0),
    calls=[("rates_reached", [-8.0, -8.0, -8.0, -8.0, -8.0, -8.0, -8.0, -8.0, -8.0, -8.0, -8.0])],
)

# embedding-bag-padding-row
suite.script(
    "EmbeddingBag_4345",
    api="torch::nn::EmbeddingBag",
    make=parity.call(num_embeddings=1, embedding_dim=1),
    calls=[
        ("from_pretrained", parity.call(torch.ones([2, 1]), padding_idx=1)),
        ("reset_parameters",),
    ],
)

# linear-bias-dtype-check
suite.function(
    "linear_3307",
    python=F.linear,
    inputs=[(torch.ones([1]), torch.ones([2, 1]), torch.ones([1, 2]))],
)

# embedding-pretrained-integers
suite.script(
    "Embedding_7731",
    api="torch::nn::Embedding",
    make=parity.call(1, 1),
    calls=[("from_pretrained", torch.ones([1, 1], dtype=torch.int64))],
)

# affine-grid-empty
suite.function(
    "affine_grid_5120",
    python=F.affine_grid,
    inputs=[parity.call(torch.ones([0, 2, 3]), [0, 1, 1, 2], align_corners=True)],
)

# interpolate-negative-scale
suite.function(
    "interpolate_6004",
    python=F.interpolate,
    inputs=[parity.call(torch.ones([1, 1, 4]), scale_factor=-0.1, mode="area")],
)

# attention-mask-shape-check
x = torch.ones([1, 1, 1])
suite.module(
    "MultiheadAttention_8842",
    python=partial(nn.MultiheadAttention, 1, 1),
    inputs=[(x, x, x, torch.zeros([1, 1, 1], dtype=torch.bool))],
    modes=["eval"],
)

# clip-norm-large-limit
suite.function(
    "clip_grad_norm__2718", python=nn.utils.clip_grad_norm_, inputs=[([torch.ones([1])], 1e40)]
)

# lbfgs-narrow-bracket
suite.script(
    "LBFGS_1414",
    api="torch::optim::LBFGS",
    make=parity.call(
        [torch.tensor([0.5 + 1e-10], dtype=torch.float64)],
        lr=3.0,
        tolerance_grad=0.0,
        tolerance_change=0.0,
        line_search_fn="strong_wolfe",
    ),
    calls=[("step", parity.call(1, closure=True))],
)

# embedding-float-norm
suite.module(
    "EmbeddingBag_4630",
    python=partial(
        nn.EmbeddingBag,
        num_embeddings=1,
        embedding_dim=2,
        dtype=torch.float64,
        norm_type=1e40,
        max_norm=2.0,
    ),
    inputs=[(torch.zeros([1, 1], dtype=torch.int64),)],
    modes=["eval"],
)

suite.function(
    "embedding_bag_0245",
    python=F.embedding_bag,
    inputs=[
        parity.call(
            torch.zeros([1, 1], dtype=torch.int64),
            torch.full([1, 2], 2.0, dtype=torch.float64),
            max_norm=0.5,
            norm_type=1e40,
        )
    ],
)
suite.module(
    "Embedding_9518",
    python=partial(
        nn.Embedding,
        num_embeddings=1,
        embedding_dim=2,
        max_norm=0.5,
        dtype=torch.float64,
        norm_type=1e40,
    ),
    inputs=[(torch.zeros([1, 1], dtype=torch.int64),)],
    modes=["eval"],
)
suite.function(
    "embedding_0245",
    python=F.embedding,
    inputs=[
        parity.call(
            torch.zeros([1, 1], dtype=torch.int64),
            weight=torch.linspace(-1, 2, 2, dtype=torch.float64).view([1, 2]),
            max_norm=0.5,
            norm_type=1e40,
        )
    ],
)

# no difference: an expanded weight must stay expanded on both sides
suite.script(
    "EmbeddingBag_9259",
    api="torch::nn::EmbeddingBag",
    make=parity.call(
        num_embeddings=5,
        embedding_dim=3,
        _weight=torch.tensor(
            [[-0.2597593129477772, 1.1038430698166515, -1.4235678822392623]], dtype=torch.float64
        ).expand([5, 3]),
    ),
    calls=[("reset_parameters",)],
)

# optimizer-gradient-views
suite.script(
    "AdamW_0979",
    api="torch::optim::AdamW",
    make=parity.call([torch.ones([1], dtype=torch.float64)]),
    calls=[("step", parity.call(2, views=True))],
)
