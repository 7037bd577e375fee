"""The catalogue of known differences, and the audit of a Python model. Neither needs a compiler."""

import copy
import re
import threading
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.jit._script import script  # which torch 2.16 no longer exports

import parity
from parity.commands.cli import main
from parity.libtorch.apis.workarounds import workarounds
from parity.libtorch.known import BUNDLED, read_known
from parity.libtorch.traps.entries import NO_WORKAROUND, entries

KNOWN = read_known(BUNDLED, None)
IMAGE, SEQUENCE = torch.randn(2, 3, 8, 8), torch.randn(5, 2, 8)
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)


def test_every_entry_is_whole():
    assert [each.cause.id for each in KNOWN if not (each.call and each.source)] == []
    assert BUNDLED.read_text().count("\nreach = ") == len(KNOWN)
    assert workarounds().keys() <= entries().keys()


def test_every_silent_difference_of_an_ordinary_call_has_a_workaround():
    worst = {each.cause.id for each in KNOWN if each.cause.severity == "high"}
    assert "attention-bool-mask" in worst and worst <= workarounds().keys()


def test_each_source_in_a_header_is_there():
    include = Path(torch.__file__).with_name("include")
    for path, name in {tuple(each.source.split(": ")) for each in KNOWN if ".h: " in each.source}:
        assert name.split("::")[-1] in (include / path).read_text(), (path, name)


def explained(capsys, name):
    status, printed = main(["explain", name]), capsys.readouterr()
    return status, printed.out + printed.err


def test_an_entry_is_explained_in_full(capsys):
    status, text = explained(capsys, " Attention-Bool-Mask ")
    assert status == 0 and text.startswith("attention-bool-mask: A bool attention mask")
    for part in ("high: a silent wrong", ">=2.11", "activation.h", "issues/80494", "masked_fill"):
        assert part in text
    assert NO_WORKAROUND in explained(capsys, "clip-norm-zero")[1]
    assert "<2.12" in explained(capsys, "optimizer-group-inherits-nothing")[1]


@pytest.mark.parametrize("name", ["StepLR", "torch::optim::StepLR", "lr_scheduler.steplr"])
def test_an_api_is_explained_the_worst_first(capsys, name):
    assert re.findall(r"(?m)^[\w-]+", explained(capsys, name)[1]) == [
        "step-lr-late",
        "step-lr-zero",
    ]


def test_other_names_get_an_answer_too(capsys):
    assert "plateau-max-start" in explained(capsys, "ReduceLROnPlateau")[1]
    assert explained(capsys, "F.relu") == (0, "F::relu has no known difference.\n")
    assert explained(capsys, "nn.RMSNorm") == (
        0,
        "C++ has no torch::nn::RMSNorm. Call torch::rms_norm.\n",
    )
    assert "See torch::nn::Conv2d too." in explained(capsys, "conv2d")[1]
    assert "Is it BatchNorm1d or BatchNorm2d or" in explained(capsys, "BatchNorm")[1]
    status, text = explained(capsys, "step-lr-lat")
    assert status == 2 and "Is it step-lr-late?" in text


def found(model, *args, **kwargs):
    return [(each.layer, each.api, each.cause) for each in parity.audit(model, *args, **kwargs)]


class Calling(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, *args):
        return self.function(self, *args)


def attending(**options):
    return Calling(lambda m, x: m.attn(x, x, x, **options), attn=nn.MultiheadAttention(8, 2))


def test_a_safe_model_gets_no_finding():
    def rest(model, x):
        x = model.encoder(x.flatten(2).permute(2, 0, 1), torch.zeros(16, 16))
        x = F.scaled_dot_product_attention(x, x, x)
        return F.softmax(F.dropout(model.rnn(x)[0]), dim=-1, dtype=torch.float32)

    model = nn.Sequential(
        nn.Conv2d(3, 8, (1, 3), padding="same", bias=False),
        nn.Conv2d(8, 8, 3, padding="same", padding_mode="reflect"),
        nn.BatchNorm2d(8, affine=False),
        nn.ReLU(inplace=True),
        nn.Dropout2d(),
        nn.AdaptiveAvgPool2d(4),
        Calling(
            rest,
            encoder=nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8), 2, None, False),
            rnn=nn.LSTM(8, 4, bias=False),
        ),
    )
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    findings = parity.audit(model, IMAGE, optimizer=optimizer, scheduler=scheduler)
    assert findings == [] and str(findings).startswith("Nothing")


def test_the_real_options_shapes_dtypes_and_mode_decide():
    conv = nn.Sequential(nn.Conv2d(3, 1, (1, 3), padding="same", padding_mode="reflect"))
    assert found(conv, IMAGE) == [("0", "torch::nn::Conv2d", "conv-same-padding-order")]
    [finding] = parity.audit(attending(attn_mask=CAUSAL), SEQUENCE)
    assert (finding.layer, finding.cause) == ("attn", "attention-bool-mask")
    assert "masked_fill" in finding.workaround
    assert not found(attending(attn_mask=(~CAUSAL).log()), SEQUENCE)
    assert found(nn.GRU(8, 2), SEQUENCE[0]) == [("", "torch::nn::GRU", "rnn-unbatched")]
    dropping = nn.Sequential(Calling(lambda m, x: F.dropout2d(x, 0.5, m.training)))
    with pytest.warns(UserWarning):
        assert found(dropping, SEQUENCE) == [("0", "F::dropout2d", "dropout2d-rank")]
        assert not found(dropping.eval(), SEQUENCE)


def test_what_cpp_lacks_has_no_cause():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    model = nn.Sequential(
        nn.RMSNorm(8),
        nn.LayerNorm(8, bias=False),
        nn.TransformerEncoder(layer, 2),
        nn.Upsample(scale_factor=2, mode="area"),
    )
    findings = parity.audit(model, SEQUENCE)
    assert [(each.layer, each.cause, each.text) for each in findings] == [
        ("0", None, "C++ lacks it."),
        ("1", None, "C++ has no bias=False."),
        ("2", None, "C++ has no batch_first=True."),
        ("3", None, "C++ has no mode='area'."),
    ]
    assert findings[0].workaround == "Call torch::rms_norm."


def test_a_subclass_is_judged_by_what_it_calls():
    class Renamed(nn.GRU):
        pass

    class Rewritten(nn.GRU):
        def forward(self, x):
            return F.unfold(x[None], 1)

    assert found(Renamed(8, 2), SEQUENCE[0]) == [("", "torch::nn::GRU", "rnn-unbatched")]
    assert found(Rewritten(8, 2), SEQUENCE[0]) == [("", "F::unfold", "unfold-unbatched")]


def test_a_forward_that_is_called_directly_is_seen():
    class Extended(nn.GRU):
        def forward(self, x):
            return super().forward(x)[0]

    class Direct(nn.Sequential):
        def forward(self, x):
            return self[0].forward(x)

    original = nn.GRU.forward
    assert found(Extended(8, 2), SEQUENCE[0]) == [("", "torch::nn::GRU", "rnn-unbatched")]
    assert found(Direct(nn.GRU(8, 2)), SEQUENCE[0]) == [("0", "torch::nn::GRU", "rnn-unbatched")]
    assert found(Extended(8, 2), SEQUENCE) == []
    assert nn.GRU.forward is original and "forward" not in vars(nn.BatchNorm2d)


@pytest.mark.filterwarnings("ignore")
def test_what_no_call_shows_is_no_all_clear():
    for wrap in (nn.utils.weight_norm, nn.utils.parametrizations.spectral_norm):
        model = nn.Sequential(wrap(nn.Linear(8, 2)))
        assert found(model, SEQUENCE) == [("0", "torch::nn::utils::parametrize", None)]
    model = nn.Sequential(script(nn.Linear(8, 2)))
    assert found(model, SEQUENCE[0]) == [("0", "torch::jit::Module", None)]


@pytest.mark.filterwarnings("ignore")
def test_a_lazy_or_compiled_model_and_one_with_a_lock_are_audited():
    lazy, locked = nn.LazyBatchNorm1d(), nn.GRU(8, 2)
    locked.lock = threading.Lock()
    assert found(lazy, SEQUENCE) == [("", "torch::nn::LazyBatchNorm1d", None)]
    assert lazy.has_uninitialized_params()
    assert found(torch.compile(locked), SEQUENCE[0])[0][2] == "rnn-unbatched"


def test_training_is_judged_if_it_is_given():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    model[1].weight = model[0].weight
    groups = [{"params": [model[0].weight]}, {"params": [model[0].bias], "weight_decay": 0}]
    optimizer = torch.optim.SGD(groups, 0.1, weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    assert not found(model, SEQUENCE)
    causes = {cause for _, _, cause in found(model, SEQUENCE, scheduler=scheduler)}
    assert causes > {"step-lr-late", "module-shared-parameters"}
    assert any(cause.startswith("optimizer-group") for cause in causes)
    model = nn.Linear(8, 8)
    optimizer = torch.optim.Adam(model.parameters(), maximize=True)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)
    assert found(model, SEQUENCE, optimizer=optimizer, scheduler=scheduler) == [
        ("scheduler", "torch::optim::CosineAnnealingLR", None),
        ("optimizer", "torch::optim::Adam", None),
    ]


@pytest.mark.filterwarnings("ignore")
def test_everything_is_left_as_it_was():
    model = nn.Sequential(
        nn.ReLU(inplace=True),
        nn.BatchNorm2d(3),
        nn.Dropout(),
        nn.utils.weight_norm(nn.Linear(8, 8)),
    )
    x, state, generator = IMAGE.clone(), copy.deepcopy(model.state_dict()), torch.get_rng_state()
    parity.audit(model, x)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        parity.audit(model, x[..., :2])
    torch.testing.assert_close((x, model.state_dict()), (IMAGE, state), rtol=0, atol=0)
    assert generator.equal(torch.get_rng_state())
    assert not nn.modules.module._has_any_global_hook()


def test_the_table_folds_layers_with_one_finding():
    model = nn.Sequential(
        *(Calling(lambda m, x: m.a(x)[0], a=attending(attn_mask=CAUSAL)) for _ in range(9))
    )
    table = str(parity.audit(model, SEQUENCE))
    assert len(table.splitlines()) == 4
    assert re.search(r"high +torch::nn::MultiheadAttention +0.a.attn and 8 more", table)
