"""The faults that detection.py plants. Each is in its own API, and each changes behaviour."""

from typing import NamedTuple


class HeaderFault(NamedTuple):
    """In `header`, replaces the first `old` that follows `anchor`. White space is flexible."""

    function: str
    kind: str
    header: str
    anchor: str
    old: str
    new: str


class ModuleFault(NamedTuple):
    """The members of a subclass that wraps `Base`. `o` is the options in a constructor."""

    module: str
    kind: str
    members: str


def _body(function: str, kind: str, header: str, old: str, new: str) -> HeaderFault:
    return HeaderFault(function, kind, f"functional/{header}.h", f"Tensor {function}(", old, new)


def _default(function: str, header: str, options: str, old: str, new: str) -> HeaderFault:
    """Only for options with no constructor in libtorch, which would keep the old default."""
    return HeaderFault(
        function, DEFAULT, f"options/{header}.h", f"{options} {{", f") = {old}", f") = {new}"
    )


DEFAULT, IGNORED, SWAPPED = "default changed", "option ignored", "arguments swapped"
DETACH, CHECK, STATE, VALUE = "detach", "check removed", "state or names", "wrong formula"

HEADER_FAULTS = [
    _default("leaky_relu", "activation", "LeakyReLUOptions", "1e-2", "2e-2"),
    _default("softplus", "activation", "SoftplusOptions", "20.0", "10.0"),
    _default("rrelu", "activation", "RReLUFuncOptions", "1.0 / 3.0", "1.0 / 4.0"),
    _default("cosine_similarity", "distance", "CosineSimilarityOptions", "1e-8", "1e-6"),
    _default("instance_norm", "instancenorm", "InstanceNormFuncOptions", "1e-5", "1e-6"),
    _default("normalize", "normalization", "NormalizeFuncOptions", "1e-12", "1e-8"),
    _default("cross_entropy", "loss", "CrossEntropyLossOptions", "-100", "-1"),
    _default("poisson_nll_loss", "loss", "PoissonNLLLossOptions", "1e-8", "1e-6"),
    _default("batch_norm", "batchnorm", "BatchNormFuncOptions", "0.1", "0.01"),
    _default("alpha_dropout", "dropout", "AlphaDropoutFuncOptions", "false", "true"),
    _body("celu", IGNORED, "activation", "if (inplace)", "if (false)"),
    _body("elu", IGNORED, "activation", "elu_(input, alpha)", "elu_(input)"),
    _body("gelu", IGNORED, "activation", "gelu(input, approximate)", "gelu(input)"),
    _body("softmin", IGNORED, "activation", "softmax(dim, dtype)", "softmax(dim)"),
    _body("embedding", IGNORED, "embedding", "scale_grad_by_freq, sparse);", "false, sparse);"),
    _body("ctc_loss", IGNORED, "loss", "zero_infinity);", "false);"),
    _body("max_pool3d", IGNORED, "pooling", "dilation, ceil_mode);", "dilation, false);"),
    _body("grid_sample", IGNORED, "vision", "padding_mode_enum = 2", "padding_mode_enum = 1"),
    _body(
        "threshold",
        SWAPPED,
        "activation",
        "threshold(input, threshold, value)",
        "threshold(input, value, threshold)",
    ),
    _body("fold", SWAPPED, "fold", "dilation, padding, stride);", "stride, padding, dilation);"),
    _body(
        "margin_ranking_loss",
        SWAPPED,
        "loss",
        "input1, input2, target, margin,",
        "input2, input1, target, margin,",
    ),
    _body(
        "conv_transpose2d",
        SWAPPED,
        "conv",
        "stride, padding, output_padding, groups, dilation);",
        "stride, output_padding, padding, groups, dilation);",
    ),
    _body("softsign", DETACH, "activation", "input.abs()", "input.detach().abs()"),
    _body("mse_loss", DETACH, "loss", "broadcast_tensors[1]", "broadcast_tensors[1].detach()"),
    _body("gumbel_softmax", DETACH, "activation", "y_hard - y_soft.detach() + y_soft", "y_hard"),
    _body(
        "bilinear",
        DETACH,
        "linear",
        "weight, bias);",
        "weight, bias.defined() ? bias.detach() : bias);",
    ),
    _body(
        "binary_cross_entropy_with_logits", CHECK, "loss", "target.sizes() == input.sizes()", "true"
    ),
    _body(
        "local_response_norm",
        VALUE,
        "normalization",
        "{0, 0, size / 2, (size - 1) / 2}",
        "{0, 0, (size - 1) / 2, size / 2}",
    ),
    _body("kl_div", VALUE, "loss", "input.sizes()[0]", "input.size(-1)"),
    _body("interpolate", CHECK, "upsampling", "if (align_corners != std::nullopt)", "if (false)"),
    _body("embedding_bag", CHECK, "embedding", "!offsets_.defined(),", "true,"),
    _body("affine_grid", CHECK, "vision", "size.end()) <= 0", "size.end()) < 0"),
]


def _built(statement: str) -> str:
    return f"Faulty(Options o) : Base(({statement}, o)) {{}}"


def _after_building(statement: str) -> str:
    return f"Faulty(Options o) : Base(o) {{ torch::NoGradGuard guard; {statement}; }}"


def _forward(body: str, *inputs: str) -> str:
    parameters = ", ".join(f"Tensor {name}" for name in inputs or ("x",))
    return f"using Base::Base; auto forward({parameters}) {{ {body}; }}"


MODULE_FAULTS = [
    ModuleFault("GroupNorm", DEFAULT, _built("o.eps() == 1e-5 ? o.eps(1e-6) : o")),
    ModuleFault("PReLU", DEFAULT, _built("o.init() == 0.25 ? o.init(0.2) : o")),
    ModuleFault("BatchNorm2d", DEFAULT, _built("o.momentum() == 0.1 ? o.momentum(0.11) : o")),
    ModuleFault("PairwiseDistance", DEFAULT, _built("o.eps() == 1e-6 ? o.eps(1e-8) : o")),
    ModuleFault(
        "TransformerEncoderLayer", DEFAULT, _built("o.dropout() == 0.1 ? o.dropout(0.2) : o")
    ),
    ModuleFault("AvgPool2d", IGNORED, _built("o.count_include_pad(true)")),
    ModuleFault("LSTM", IGNORED, _built("o.dropout(0)")),
    ModuleFault("Embedding", IGNORED, _built("o.sparse(false)")),
    ModuleFault("ReLU6", IGNORED, _built("o.inplace(false)")),
    ModuleFault("TripletMarginLoss", IGNORED, _built("o.swap(false)")),
    ModuleFault("Conv1d", IGNORED, _built("o.padding_mode(torch::kZeros)")),
    ModuleFault("BatchNorm3d", IGNORED, _built("o.momentum(o.momentum().value_or(0.1))")),
    ModuleFault("Unfold", SWAPPED, _built("std::swap((*o.stride())[0], (*o.stride())[1])")),
    ModuleFault("ZeroPad2d", SWAPPED, _built("std::swap((*o.padding())[2], (*o.padding())[3])")),
    ModuleFault("SoftMarginLoss", SWAPPED, _forward("return Base::forward(y, x)", "x", "y")),
    ModuleFault(
        "CosineSimilarity", DETACH, _forward("return Base::forward(x, y.detach())", "x", "y")
    ),
    ModuleFault(
        "Softmax", DETACH, _forward("auto y = Base::forward(x); return (y + y.detach()) / 2")
    ),
    ModuleFault(
        "Bilinear", DETACH, _after_building("if (bias.defined()) bias.requires_grad_(false)")
    ),
    ModuleFault("Softmax2d", CHECK, _forward("return x.softmax(-3)")),
    ModuleFault("Hardtanh", CHECK, _built("o.max_val(std::max(o.max_val(), o.min_val() + 1))")),
    ModuleFault("Dropout", CHECK, _built("o.p(std::clamp(o.p(), 0.0, 1.0))")),
    ModuleFault("Linear", STATE, _after_building("if (bias.defined()) bias.zero_()")),
    ModuleFault("LayerNorm", STATE, _after_building('register_buffer("extra", torch::ones(1))')),
    ModuleFault(
        "BatchNorm1d",
        STATE,
        _forward(
            "auto y = Base::forward(x); if (num_batches_tracked.defined()) num_batches_tracked.clamp_max_(1); return y"
        ),
    ),
    ModuleFault("Dropout3d", STATE, _forward("train(); return Base::forward(x)")),
    ModuleFault(
        "Tanhshrink", VALUE, _forward("return Base::forward(x.to(torch::kFloat)).to(x.dtype())")
    ),
    ModuleFault(
        "Flatten",
        VALUE,
        _forward(
            "return Base::forward(x.is_contiguous() ? x : x.as_strided(x.sizes(), x.contiguous().strides()))"
        ),
    ),
    ModuleFault("SiLU", VALUE, _forward("return Base::forward(x.clamp(-100, 100))")),
]
