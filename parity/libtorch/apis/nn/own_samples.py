"""Samples of our own, chosen so that every option can change the result.

One recipe serves a functional and its module, and every number of dimensions. Options that are
numbers, flags or enumerators are left to variations.py; recipes set the ones that take tensors
or strings, and the ones that matter only together.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn, rand, randn
from torch.nn.utils import rnn

from parity.core.model.calls import Call, Sample, call
from parity.libtorch.surface.pairing import ApiPairing

# Takes what it needs of `d`, the number of spatial dimensions, and `name`.
Recipe = Callable[..., Iterable[Call]]
_RECIPES: list[tuple[str, Recipe]] = []


def _for(pattern: str) -> Callable[[Recipe], Recipe]:
    """Registers a recipe for the APIs whose names match.

    `pattern` matches names with the underscores dropped, and `#` stands for 1d, 2d or 3d. A
    functional's name is in lower case; a pattern that starts with `~` matches either case.
    """

    def register(recipe: Recipe) -> Recipe:
        _RECIPES.append((pattern.replace("#", r"\dd").replace("~", "(?i)"), recipe))
        return recipe

    return register


def _image(d: int, channels: int = 4) -> torch.Tensor:
    return randn(2, channels, *(7, 6, 5)[:d])


def _labels(count: int, *sizes: int) -> torch.Tensor:
    return (torch.arange(torch.Size(sizes).numel()) * 2 % count).view(sizes)


def _signs(*sizes: int) -> torch.Tensor:
    return _labels(3, *sizes).clamp(max=1).to(torch.get_default_dtype()) * 2 - 1


def _mask(*sizes: int) -> torch.Tensor:
    return _labels(3, *sizes) == 1


@_for(
    "~(r|leaky)?relu6?|[sc]?elu|g?elu|glu|silu|mish|(hard|soft|tanh)shrink|hardtanh|logsigmoid|"
    "softplus|softsign|gumbelsoftmax|normalize|pdist"
)
@_for("Sigmoid|Tanh|Identity|PReLU|Softmax2d|Flatten")
def _elementwise(name: str) -> Iterable[Call]:
    # Wide enough to pass every threshold, and fine enough to fall inside the small ones.
    values = torch.cat([randn(40) * 12, randn(32)])[torch.randperm(72)]
    yield call(values.view(12, 6) if name == "pdist" else values.view(2, 3, 2, 6))
    if name == "gelu":
        yield call(values, approximate="tanh")
    if name == "rrelu":
        yield call(values, training=True)
    if name == "normalize":
        yield call(values.view(12, 6) / 100)
        yield call(randn(4, 3), out=torch.zeros(4, 3))


@_for("~threshold")
def _threshold() -> Iterable[Call]:
    yield call(randn(3, 5), threshold=0.1, value=2.0)


@_for("~softmax|softmin|logsoftmax")
def _softmax() -> Iterable[Call]:
    yield call(randn(2, 3, 4), dim=1)
    yield call(randn(2, 3, 4))


@_for("prelu")
def _prelu() -> Iterable[Call]:
    yield call(randn(2, 3, 4), randn(3))


@_for("~(alpha|featurealpha)?dropout(#)?")
def _dropout(d: int) -> Iterable[Call]:
    yield call(_image(d or 2, 6))
    yield call(_image(d or 2, 6), training=True)


@_for("Linear")
def _linear_module() -> Iterable[Call]:
    yield call(randn(2, 4), in_features=4, out_features=3)
    yield call(randn(2, 0), in_features=0, out_features=3)


@_for("Bilinear")
def _bilinear_module() -> Iterable[Call]:
    yield call(randn(2, 4), randn(2, 5), in1_features=4, in2_features=5, out_features=3)


@_for("linear")
def _linear() -> Iterable[Call]:
    yield call(randn(2, 4), randn(3, 4), bias=randn(3))
    yield call(randn(2, 5, 4), randn(3, 4), bias=randn(3))


@_for("bilinear")
def _bilinear() -> Iterable[Call]:
    yield call(randn(2, 4), randn(2, 5), randn(3, 4, 5), bias=randn(3))


@_for("Unflatten")
def _unflatten() -> Iterable[Call]:
    yield call(randn(2, 6), dim=1, unflattened_size=(2, 3))


@_for("Conv(Transpose)?#")
def _convolution_module(d: int, name: str) -> Iterable[Call]:
    sizes = {"in_channels": 4, "out_channels": 2, "kernel_size": (3, 2, 1)[:d]}
    yield call(_image(d), **sizes, padding=1)
    if "transpose" in name:
        yield call(_image(d), **sizes, stride=2)
        yield call(_image(d), **sizes, stride=2, output_size=[16, 13, 10][:d])
        yield call(_image(d), **sizes, stride=2, dilation=2, output_size=[18, 13, 10][:d])
        yield call(_image(d)[0], **sizes, stride=2, output_size=[2, *[15, 13, 9][:d]])
    else:
        yield call(_image(d), **sizes, padding="same")


@_for("conv(transpose)?#")
def _convolution(d: int, name: str) -> Iterable[Call]:
    kernel = (3, 2, 1)[:d]
    yield call(_image(d), randn(4, 4, *kernel), bias=randn(4), stride=2)
    yield call(_image(d), randn(4, 2, *kernel), groups=2)


@_for("~(avg|max)pool#(withindices)?")
def _pool(d: int) -> Iterable[Call]:
    yield call(_image(d, 2), kernel_size=2)
    yield call(_image(d, 2), kernel_size=3, stride=2, padding=1)


@_for("~lppool#")
def _lp_pool(d: int) -> Iterable[Call]:
    yield call(_image(d, 2), norm_type=2, kernel_size=2)
    yield call(_image(d, 2).abs(), norm_type=3, kernel_size=(3, 2, 1)[:d] if d > 1 else 3)


@_for("~adaptive(avg|max)pool#(withindices)?")
def _adaptive_pool(d: int) -> Iterable[Call]:
    yield call(_image(d, 2), output_size=(3, None, 2)[:d])


@_for("~fractionalmaxpool#(withindices)?")
def _fractional_pool(d: int) -> Iterable[Call]:
    yield call(_image(d, 2), kernel_size=2, output_size=3)
    yield call(_image(d, 2), kernel_size=2, output_ratio=(0.5,) * d, _random_samples=rand(2, 2, d))
    yield call(_image(d, 2)[0], kernel_size=2, output_size=3)
    yield call(randn(2, 2, *[9] * d), kernel_size=2, output_size=5, _random_samples=rand(2, 2, d))


@_for("~maxunpool#")
def _unpool(d: int) -> Iterable[Call]:
    image = _image(d, 2)
    pool = getattr(F, f"max_pool{d}d")
    yield call(*pool(image[..., :4], 2, return_indices=True), kernel_size=2, stride=3)
    for output_size in (list(image.shape[2:]), list(image.shape)):
        yield call(*pool(image, 2, return_indices=True), kernel_size=2, output_size=output_size)
    pooled = pool(image, 3, 2, 1, return_indices=True)
    yield call(*pooled, kernel_size=3, stride=2, padding=1, output_size=list(image.shape[2:]))
    yield call(
        *pool(randn(1, 2, *[5] * d), 3, 2, 1, return_indices=True),
        kernel_size=3,
        stride=2,
        padding=1,
    )


@_for("(Reflection|Replication|Zero|Constant)Pad#")
def _pad_module(d: int, name: str) -> Iterable[Call]:
    value = {"value": 1.5} if "constant" in name else {}
    yield call(_image(d, 2), padding=(1, 2, 0, 3, 2, 1)[: 2 * d], **value)


@_for("pad")
def _pad() -> Iterable[Call]:
    yield call(_image(2, 2), pad=(1, 2, 0, 3))
    yield call(_image(2, 2), pad=(1, 2, 0, 3), value=1.5)


@_for("~fold")
def _fold() -> Iterable[Call]:
    # The first keeps its number of blocks under some strides, paddings and dilations.
    yield call(randn(2, 8, 12), output_size=(4, 5), kernel_size=2)
    yield call(randn(2, 8, 4), output_size=(4, 5), kernel_size=2, stride=2)
    yield call(randn(2, 8, 20), output_size=(4, 5), kernel_size=2, padding=1, dilation=(2, 2))


@_for("~unfold")
def _unfold() -> Iterable[Call]:
    yield call(_image(2, 2), kernel_size=(2, 3))


@_for("~pixelshuffle")
def _pixel_shuffle() -> Iterable[Call]:
    yield call(randn(2, 8, 2, 3), upscale_factor=2)


@_for("~pixelunshuffle")
def _pixel_unshuffle() -> Iterable[Call]:
    yield call(randn(2, 2, 6, 12), downscale_factor=2)


@_for("interpolate|Upsample")
def _resize(name: str) -> Iterable[Call]:
    yield call(_image(2, 2), scale_factor=1.7, mode="bilinear")
    yield call(_image(2, 2), size=(3, 4), mode="bicubic")
    yield call(_image(1, 2), scale_factor=1.7)
    yield call(_image(3, 2), size=4, mode="trilinear", align_corners=True)
    yield call(_image(2, 2), size=(3, 4), mode="nearest-exact")
    yield call(_image(2, 2), size=(3, 4), mode="area")


@_for("gridsample")
def _grid_sample() -> Iterable[Call]:
    yield call(_image(2, 2), randn(2, 3, 4, 2))


@_for("affinegrid")
def _affine_grid() -> Iterable[Call]:
    yield call(randn(2, 2, 3), size=[2, 1, 3, 4])
    yield call(randn(2, 3, 4), size=[2, 1, 2, 3, 4], align_corners=True)


@_for("(Batch|Instance)Norm#")
def _running_norm_module(d: int) -> Iterable[Call]:
    yield call(_image(d), num_features=4)
    yield call(_image(d), num_features=4, affine=True, track_running_stats=True)


@_for("(batch|instance)norm")
def _running_norm(name: str) -> Iterable[Call]:
    statistics = {"running_mean": randn(4), "running_var": rand(4) + 0.5}
    if name == "batchnorm":
        yield call(_image(1), **statistics, training=True)
    yield call(_image(1), **statistics, weight=randn(4), bias=randn(4))


@_for("~layernorm")
def _layer_norm() -> Iterable[Call]:
    yield call(randn(2, 3, 4), normalized_shape=(3, 4))
    yield call(randn(2, 3, 4) / 100, normalized_shape=(4,))
    yield call(randn(2, 3, 4), normalized_shape=(4,), weight=randn(4), bias=randn(4))


@_for("~groupnorm")
def _group_norm(is_module: bool) -> Iterable[Call]:
    rest = {"num_channels": 4} if is_module else {"weight": randn(4), "bias": randn(4)}
    yield call(_image(1), num_groups=2, **rest)


@_for("~localresponsenorm|CrossMapLRN2d")
def _response_norm() -> Iterable[Call]:
    yield call(_image(2, 5) * 10, size=3)
    yield call(_image(1, 5) * 10, size=2, k=2)


@_for("~cosinesimilarity|pairwisedistance")
def _distance() -> Iterable[Call]:
    yield call(randn(3, 4), randn(3, 4))
    yield call(randn(3, 4) * 1e-9, randn(3, 4) * 1e-9)


@_for("onehot")
def _one_hot() -> Iterable[Call]:
    yield call(_labels(3, 2, 4))
    yield call(_labels(3, 2, 4), num_classes=5)


@_for("~embedding(bag)?")
def _embedding(name: str, is_module: bool) -> Iterable[Call]:
    table = {"num_embeddings": 5, "embedding_dim": 3} if is_module else {"weight": randn(5, 3)}
    yield call(_labels(5, 2, 4), **table)
    yield call(_labels(5, 2, 4), **table, max_norm=0.5)
    if is_module:
        yield call(_labels(5, 2, 4), **table, _weight=randn(5, 3))
    if name == "embeddingbag":
        offsets = torch.tensor([0, 3, 8])
        yield call(_labels(5, 8), **table, offsets=offsets, mode="sum", per_sample_weights=randn(8))
        yield call(_labels(5, 8), **table, offsets=offsets, include_last_offset=True)


def _packed(lengths: list[int], enforce_sorted: bool = True) -> Any:
    return rnn.pack_sequence([randn(length, 3) for length in lengths], enforce_sorted)


@_for("RNN|GRU|LSTM|(RNN|GRU|LSTM)Cell")
def _recurrent(name: str) -> Iterable[Call]:
    sizes, is_cell = {"input_size": 3, "hidden_size": 4}, name.endswith("cell")
    state = [randn(2, 4) if is_cell else randn(1, 2, 4) for _ in range(2)]
    input = randn(2, 3) if is_cell else randn(3, 2, 3)
    yield call(input, **sizes) if is_cell else call(input, **sizes, num_layers=2)
    hx = tuple(state) if "lstm" in name else state[0]
    yield call(input, hx=hx, **sizes)
    if not is_cell:
        yield call(_packed([3, 1]), **sizes, bidirectional=True)
        yield call(_packed([1, 3], enforce_sorted=False), hx=hx, **sizes)


def _masks(queries: int, keys: int, attention: str, padding: str) -> Iterable[dict[str, Any]]:
    yield {}
    yield {attention: randn(queries, keys)}
    yield {attention: _mask(queries, keys)}
    yield {padding: _mask(2, keys)}
    yield {padding: randn(2, keys)}
    causal = torch.full((queries, keys), -torch.inf).triu(1)
    yield {attention: causal}
    # Padding on the left leaves the first query no key at all.
    yield {attention: causal, padding: torch.arange(keys) < torch.tensor([[1], [0]])}


@_for("MultiheadAttention|multiheadattentionforward")
def _attention(is_module: bool) -> Iterable[Call]:
    inputs = randn(3, 2, 4), randn(5, 2, 4), randn(5, 2, 4)
    base: dict[str, Any] = {"embed_dim": 4, "num_heads": 2}
    if not is_module:
        base = {
            **{"embed_dim_to_check": 4, "num_heads": 2, "add_zero_attn": False, "dropout_p": 0.0},
            **{"in_proj_weight": randn(12, 4), "in_proj_bias": randn(12), "bias_k": None},
            **{"bias_v": None, "out_proj_weight": randn(4, 4), "out_proj_bias": randn(4)},
        }
    for masks in _masks(3, 5, "attn_mask", "key_padding_mask"):
        yield call(*inputs, **base, **masks)
    yield call(*inputs, **base, attn_mask=randn(4, 3, 5))
    yield call(inputs[0], inputs[0], inputs[0], **base)
    yield call(inputs[0], inputs[1], inputs[1].clone(), **base)
    if is_module:
        yield call(inputs[0], randn(5, 2, 3), randn(5, 2, 3), **base, kdim=3, vdim=3)
        yield call(inputs[0], randn(5, 2, 3), randn(5, 2, 6), **base, kdim=3, vdim=6)
        yield call(*inputs, **base, dropout=1.0)
    else:
        separate = {f"{part}_proj_weight": randn(4, 4) for part in "qkv"}
        yield call(*inputs, **base, use_separate_proj_weight=True, **separate)
        yield call(*inputs, **base, static_k=randn(4, 5, 2), static_v=randn(4, 5, 2))
        yield call(*inputs, **base | {"dropout_p": 1.0}, training=False)


@_for("Transformer((En|De)coder(Layer)?)?")
def _transformer(name: str) -> Iterable[Call]:
    source, target = randn(5, 2, 4), randn(3, 2, 4)
    sizes: dict[str, Any] = {"d_model": 4, "nhead": 2, "dim_feedforward": 6}
    encoder_layer = nn.TransformerEncoderLayer(**sizes, dropout=0.0)
    decoder_layer = nn.TransformerDecoderLayer(**sizes, dropout=0.0, activation="gelu")
    options = {
        "transformer": sizes | {"num_encoder_layers": 1, "num_decoder_layers": 1, "dropout": 0.0},
        "transformerencoder": {"encoder_layer": encoder_layer, "num_layers": 2},
        "transformerdecoder": {"decoder_layer": decoder_layer, "num_layers": 2},
    }.get(name, sizes | {"dropout": 0.0})
    inputs: tuple[torch.Tensor, ...] = (source, target)
    if "encoder" in name:
        inputs = (source,)
    elif "decoder" in name:
        inputs = (target, source)

    masks: list[dict[str, Any]] = []
    if "decoder" not in name:
        mask = "mask" if name == "transformerencoder" else "src_mask"
        masks += _masks(5, 5, mask, "src_key_padding_mask")
    if "encoder" not in name:
        masks += _masks(3, 3, "tgt_mask", "tgt_key_padding_mask")
        masks += _masks(3, 5, "memory_mask", "memory_key_padding_mask")
    for given in [{}, *filter(None, masks)]:
        yield call(*inputs, **options, **given)
    yield call(*(tensor[:, 0] for tensor in inputs), **options)

    if "num_layers" in options:
        yield call(*inputs, **options, norm=nn.LayerNorm(4, eps=0.1))
        return
    yield call(*inputs, **options | {"activation": F.silu})
    yield call(*inputs, **options | {"activation": nn.GELU()})
    yield call(*inputs, **options | {"dropout": 1.0})
    for default in ("dropout", "dim_feedforward", "num_encoder_layers", "num_decoder_layers"):
        if default in options:
            yield call(*inputs, **{key: value for key, value in options.items() if key != default})
    if name == "transformer":
        yield call(*inputs, **options, custom_encoder=nn.TransformerEncoder(encoder_layer, 2))
        yield call(*inputs, **options, custom_decoder=nn.TransformerDecoder(decoder_layer, 2))
        bare = {
            "num_encoder_layers": 1,
            "num_decoder_layers": 1,
            "dim_feedforward": 2,
            "dropout": 0.0,
        }
        yield call(randn(2, 1, 16), randn(2, 1, 16), **bare, d_model=16)
        yield call(randn(2, 1, 512), randn(2, 1, 512), **bare)


@_for("~(l1|mse|smoothl1|huber)loss")
def _regression() -> Iterable[Call]:
    yield call(randn(3, 4) * 2, randn(3, 4))


@_for("~kldiv(loss)?|poissonnllloss")
def _of_positive_values() -> Iterable[Call]:
    yield call(rand(3, 4), rand(3, 4) * 4)
    yield call(rand(3, 4) * 1e-7, rand(3, 4) * 4, log_input=False)


@_for("~binarycrossentropy(withlogits)?|bce(withlogits)?loss|multilabelsoftmarginloss")
def _binary(name: str) -> Iterable[Call]:
    yield call(rand(3, 4), rand(3, 4))
    yield call(rand(3, 4), rand(3, 4), weight=rand(4))
    yield call(rand(3, 4), rand(3, 4), weight=rand(3, 4), pos_weight=rand(4))


@_for("~(softmargin|hingeembedding)loss")
def _signed() -> Iterable[Call]:
    yield call(randn(3, 4), _signs(3, 4))


@_for("~marginrankingloss|cosineembeddingloss")
def _signed_pairs(name: str) -> Iterable[Call]:
    sizes = (8, 3) if "cosine" in name else (8,)
    yield call(randn(sizes), randn(sizes), _signs(8))


@_for("~nllloss|crossentropy(loss)?|multimarginloss")
def _classification() -> Iterable[Call]:
    yield call(randn(6, 3), _labels(3, 6))
    yield call(randn(6, 3), _labels(3, 6), weight=rand(3))
    yield call(randn(3, 3), torch.tensor([0, -100, 2]))


@_for("~multilabelmarginloss")
def _multilabel() -> Iterable[Call]:
    yield call(randn(2, 4), torch.tensor([[3, 0, -1, 1], [1, -1, 0, 0]]))


@_for("~tripletmargin(withdistance)?loss")
def _triplet() -> Iterable[Call]:
    inputs = randn(8, 4), randn(8, 4), randn(8, 4)
    yield call(*inputs)
    yield call(*inputs, distance_function=nn.PairwiseDistance(p=1))
    yield call(*inputs, distance_function=F.cosine_similarity, swap=True)


@_for("~ctcloss")
def _ctc() -> Iterable[Call]:
    log_probs, targets = randn(4, 2, 5).log_softmax(2), torch.tensor([[3, 4, 3], [4, 4, 4]])
    yield call(log_probs, targets, torch.tensor([4, 4]), torch.tensor([3, 2]))
    yield call(log_probs, targets, (4, 4), (2, 3))  # no alignment fits the second


@_for("AdaptiveLogSoftmaxWithLoss")
def _adaptive_softmax() -> Iterable[Call]:
    sizes = {"in_features": 16, "n_classes": 7, "cutoffs": [2, 4]}
    yield call(randn(7, 16), _labels(7, 7), **sizes)


@_for("(kaiming|xavier)?(uniform|normal)|ones|zeros|eye|dirac|orthogonal|constant|sparse")
def _initialiser(name: str) -> Iterable[Call]:
    required = {"constant": (0.3,), "sparse": (0.4,)}.get(name, ())
    matrices: list[tuple[int, ...]] = [(4, 3), (3, 5), (3, 3)]
    kernels: list[tuple[int, ...]] = [(4, 2, 3), (2, 3, 2, 4), (3, 3, 3, 1, 2)]
    for shape in {"eye": matrices, "sparse": matrices, "dirac": kernels}.get(
        name, matrices + kernels
    ):
        yield call(randn(shape), *required)
    if "kaiming" in name:
        yield call(randn(4, 3), a=0.5, mode="fan_out")


@_for("calculategain")
def _gain() -> Iterable[Call]:
    yield call("leaky_relu")
    yield call("tanh", param=0.2)


@_for("clipgrad(norm|value)")
def _clipping() -> Iterable[Call]:
    yield call([randn(3, 4), None, randn(5)], 0.5)
    yield call([randn(3, 4)], 0.5)
    yield call([randn(2), torch.tensor([1.0, torch.inf])], 100.0)
    yield call([torch.tensor([1.0, torch.inf])], 1.0, error_if_nonfinite=True)
    yield call([randn(2), torch.zeros(2)], 0.5, norm_type=0.0)
    yield call([], 0.5)


@_for("parameterstovector|vectortoparameters")
def _parameter_vector(name: str) -> Iterable[Call]:
    vector = [randn(11)] if name.startswith("vector") else []
    yield call(*vector, [randn(2, 3), randn(5)])
    yield call(*vector, [randn(2, 3)])


@_for("(pad|pack)sequence")
def _sequences() -> Iterable[Call]:
    yield call([randn(4, 3), randn(2, 3), randn(2, 3)])
    yield call([randn(1), randn(3)], enforce_sorted=False)
    yield call([randn(1), randn(3)], padding_side="left")


@_for("packpaddedsequence")
def _pack_padded() -> Iterable[Call]:
    yield call(randn(3, 3, 2), torch.tensor([3, 2, 1]))
    yield call(randn(4, 3, 2), [1, 3, 3], enforce_sorted=False)


@_for("padpackedsequence")
def _pad_packed() -> Iterable[Call]:
    yield call(_packed([2, 1]))
    yield call(_packed([1, 3, 2], enforce_sorted=False), total_length=5)


@_for("invertpermutation")
def _permutation() -> Iterable[Call]:
    yield call(torch.tensor([2, 0, 1]))
    yield call(None)


def _split(pairing: ApiPairing, given: Call) -> Sample:
    if not pairing.constructor:
        return Sample(given)
    is_option = pairing.constructor.python.parameters.__contains__
    options = {name: value for name, value in given.kwargs.items() if is_option(name)}
    rest = {name: value for name, value in given.kwargs.items() if not is_option(name)}
    return Sample(Call(given.args, rest), Call((), options))


def own_samples(pairing: ApiPairing) -> list[Sample]:
    """Returns our samples of an API.

    A call with a keyword that the API lacks is meant for a sibling, and is dropped later.
    """
    name = pairing.python.name.replace("_", "")
    dimensions = re.search(r"(\d)d", name)
    offered = {
        "d": int(dimensions[1]) if dimensions else 0,
        "name": name.lower(),
        "is_module": pairing.python.is_module,
    }
    for pattern, recipe in _RECIPES:
        if re.fullmatch(pattern, name):
            wanted = {key: offered[key] for key in inspect.signature(recipe).parameters}
            return [_split(pairing, given) for given in recipe(**wanted)]
    return []
