"""A user's ports, right and wrong. tests/test_ports.py says what each must show."""

import enum
import weakref
from collections import Counter, namedtuple
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path

import torch
from hypothesis import strategies as st
from torch import nn

import parity

suite = parity.Suite(
    cpp=["functions.h", "models.h", "trainer.h"], cpp_source="PARITY_FIELDS(fn::Span, start, stop)"
)
torch.manual_seed(0)
x = torch.randn(2, 3, 6)
Halves, Span = namedtuple("Halves", "first second"), namedtuple("Span", "start stop")
Colour = enum.Enum("Colour", "RED GREEN", start=0)


def function(name, python, cpp, *inputs, **keywords):
    suite.function(name, python=python, cpp=cpp, inputs=inputs, **keywords)


def same(value):
    return value


@dataclass(frozen=True)
class Scene:
    mask: torch.Tensor
    boxes: list


def widen(scene, factor=2):
    return Scene(scene.mask, [box | {"width": box["width"] * factor} for box in scene.boxes])


def halves(x):
    return Halves(x.sin(), x.cos())


scene = Scene(x, [{"width": 2, "label": "a"}, {"width": 3, "label": None}])
function(
    "structs", widen, "fn::widen", (scene,), invariants=lambda result: result.boxes[0]["width"] == 4
)
function("wrong_field", lambda scene: widen(scene, 3), "fn::widen", (scene,))
function("unknown_field", same, "[](fn::Box box) { return box; }", ({"height": 1},))
function("by_name", halves, "fn::halves", (x,))
function(
    "by_position",
    halves,
    "[](torch::Tensor x) { return std::pair(x.sin(), x.cos()); }",
    (x,),
    invariants=lambda h: h.first.max() <= 1,
)
function(
    "tuple_in",
    lambda span: span.stop,
    "[](std::tuple<int, int> span) { return std::get<1>(span); }",
    (Span(1, 2),),
)
function("declared", lambda length: Span(0, length), "fn::span", (4,))
function("undeclared", dict, "[] { return fn::Opaque(); }", ())
function("enum", lambda colour: Colour(1 - colour.value), "fn::other", (Colour.RED,))
function("pair_keys", lambda words: Counter(pairwise(words)), "fn::pairs", (list("bébébé"),))
function("nested", same, "fn::echo", ({"b": [None, True, 2, 2.5, "x"], "a": []},))
function("set", lambda: {3, 1, 20}, "[] { return std::unordered_set<int>{1, 20, 3}; }", ())
function(
    "layout",
    lambda x: (x.stride(), x.dtype),
    "fn::layout",
    (x.half().permute(2, 0, 1),),
    (x[0, 0].expand(2, 6),),
)
function("float", lambda value: value / 3, "fn::third", (1000.1,))
function("unsigned", same, "fn::same_unsigned", (2**64 - 1,))
function("too_wide", same, "fn::narrow", (127,), (128,))
function("negative", same, "fn::same_unsigned", (-1,))
function("huge", same, "fn::same_unsigned", (2**64,))
function("wraps", lambda value: value**2, "fn::square", (2**32 + 1,))
function("off_by_one", lambda value: value + 1, "fn::same_unsigned", (2**60,))
function("cpp_default", lambda value, factor=2: value * factor, "fn::scale", (1, 5), (1,))
function(
    "keywords",
    lambda value, by=4, *, times=1: value + by * times,
    "fn::shift",
    (1,),
    parity.call(1, times=2),
)
function("overloads", lambda *values: sum(values), "fn::overloaded", (1,), (1, 2))
function("template", lambda x: x + x, "fn::twice", (x,))
function("template_of_int", lambda x: x + x, "fn::twice", (1,))
function("too_many", lambda a, b: a, "fn::halve", (1, 2))
# It ignores strides.
function("by_hand", lambda x: 2 * x, "fn::by_hand", (x,), allow="layout")
function("by_hand_asked", lambda x: 2 * x, "fn::by_hand", (x.clone().requires_grad_(),))
function("numpy", lambda x: 2 * x.numpy(), "fn::by_hand", (x,), allow="layout")
function("transposed", same, "[](torch::Tensor x) { return x.t(); }", (x[0, :, :3],))
function(
    "other_draws", torch.randn_like, "[](torch::Tensor x) { return torch::rand_like(x); }", (x,)
)
function(
    "large",
    lambda x: x + (x > 0.99999),
    "[](torch::Tensor x) { return x; }",
    (torch.linspace(0, 1, 3_000_001),),
)
function("sweep", lambda value: value // 2, "fn::halve", *((n,) for n in range(-9, 2000)))
function("sweep_crash", lambda value, by: value // by, "fn::divide", *((6, n) for n in range(600)))
function(
    "sweep_of_tensors",
    torch.ones,
    "[](int n) { return torch::ones(n) + (n == 20500); }",
    *((n,) for n in range(20000, 20600)),
)
suite.function(
    "drawn",
    python=lambda value: value // 2,
    cpp="fn::halve",
    inputs=st.tuples(st.integers(-1000, 1000)),
)
function(
    "tiny", lambda step: 1e-5 * step / 100, "[](int step) { return 1e-5 * step / 101; }", (50,)
)
function("tiny_tensor", lambda x: x * 1e-6, "[](torch::Tensor x) { return x * 0; }", (x,))
function("rebinds", lambda x: x / 2, "[](torch::Tensor& x) { return x = x / 2; }", (x,))
function(
    "numpy_strides",
    lambda a: [1, 6],
    "[](torch::Tensor x) { return x.strides().vec(); }",
    (x[0].numpy().T,),
    vary=False,
)
function("never_runs", torch.det, "[](torch::Tensor x) { return x.det(); }", (x,))
function(
    "beside_noise",
    lambda t: (t * torch.tensor([3.1, 0])).sin() + 1,
    "[](torch::Tensor t) { return (t * torch::tensor({3.1f, 0.f})).sin() + torch::tensor({1.f, 1.0002f}); }",
    (torch.arange(2000.0)[:, None],),
)

cycle = [1]
cycle.append({"again": cycle})
deep = wide = [0]
for _ in range(100):
    deep = [deep]
for _ in range(40):
    wide = [wide, wide]
function("object", same, "fn::halve", (1,), ({"a": [0, object()]},))
function("cycle", same, "fn::halve", (cycle,))
function("too_deep", same, "fn::halve", (deep,))
function("too_large", same, "fn::halve", parity.call(value=wide))
function("object_out", lambda _: [Scene(x, [object()])], "fn::halve", (1,))
function("endless_out", count, "fn::halve", (1,))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(6, 6), nn.ReLU(inplace=True)
        self.norm, self.drop = nn.LayerNorm(6), nn.Dropout(0.5)

    def forward(self, x):
        y = self.fc(self.act(self.fc(x)))
        return x + self.drop(self.norm(y * y.sigmoid()))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.bn = nn.Conv1d(3, 4, 1), nn.BatchNorm1d(4)
        self.blocks = nn.Sequential(Block(), Block())

    def forward(self, x, mask=None):
        x = self.blocks(self.bn(self.stem(x / 255)))
        return x if mask is None else x * mask


image = torch.rand(2, 3, 6) * 255


def module(name, cpp, python=Net, inputs=((image,),), **keywords):
    suite.module(name, python=python, cpp=cpp, inputs=inputs, **keywords)


module(
    "right",
    "net::Net()",
    inputs=[(image,), parity.call(image, mask=x[0, 0])],
    modes=["train", "eval"],
)
for fault in [
    "eps",
    "residual",
    "second_call",
    "between",
    "transposed",
    "unregistered",
    "detached",
    "bgr",
    "unscaled",
    "permuted",
    "doubled",
    "no_grad",
]:
    module(f"net_{fault}", f'net::Net("{fault}")')
module("net_momentum", 'net::Net("momentum")', modes="train")
module("net_rate", 'net::Net("rate")', modes="train")
module("net_same_draws", 'net::Net("doubled")', modes="train")
module("net_half_checked", 'net::Net("other_draws")', modes=["eval", "train"])
module("net_changed_input", 'net::Net("changed_input")')
module("net_other_draws", 'net::Net("other_draws")', modes="train")
module("net_inference", 'net::Net("no_grad")', lambda: Net().requires_grad_(False))
module("net_raises", "net::Net()", lambda: 1 / 0)

trained = Net()
with torch.no_grad():
    for tensor in trained.state_dict().values():
        tensor += (torch.rand(tensor.shape) / 4).to(tensor.dtype)
torch.save(dict(trained.eval().state_dict()), Path(__file__).with_name("w.pt"))
for fault in ["", "eval", "buffers", "blocks.1.fc.bias"]:
    module(
        f"own_{fault}",
        f'net::load("w.pt", "{fault}")',
        lambda: trained,
        weights="own",
        modes=["as_built"],
    )

fresh = Net()
before = {name: tensor.clone() for name, tensor in fresh.state_dict().items()}
module("held_by_the_user", 'net::Net("eps")', fresh, modes=["train", "eval"])


def test_the_users_module_is_left_as_it_was():
    torch.testing.assert_close(fresh.state_dict(), before, rtol=0, atol=0)
    assert fresh.training and all(parameter.grad is None for parameter in fresh.parameters())


def channels_first():
    return nn.Sequential(nn.Conv1d(3, 4, 1), nn.Tanh(), nn.Conv1d(4, 5, 1))


def deep_network():
    layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(40)))
    for layer in layers:
        nn.init.orthogonal_(layer.weight, 1.1)
    return layers


def language(is_tied=True):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight if is_tied else model[1].weight
    return model


for wrong in ("false", "true"):
    module(
        f"last_{wrong}",
        f"new net::LastImpl({wrong})",
        channels_first,
        [(x,)],
        rename={"0": "a", "2": "b"},
    )
for wrong in (-1, 25):
    module(
        f"deep_{wrong}",
        f"std::make_shared<net::DeepImpl>({wrong})",
        deep_network,
        [(torch.randn(8, 64),)],
    )
linear = {"python": lambda: nn.Linear(6, 2), "inputs": [(x,)]}
module("renamed", "net::Odd()", **linear, rename={"weight": ("linear_weight", torch.t)})
module("not_renamed", "net::Odd()", lambda: nn.Linear(6, 3), [(x,)])
module("not_transposed", "net::Odd()", **linear, rename=lambda name: name.replace("w", "linear_w"))
module("misspelt", "net::Odd()", **linear, rename={"wieght": "linear_weight"})
module(
    "sequential",
    "torch::nn::Sequential(torch::nn::Linear(6, 2))",
    lambda: nn.Sequential(nn.Linear(6, 2)),
    [(x,)],
)
words = {"inputs": [(torch.tensor([1, 4, 1]),)], "rename": {"0": "words", "1": "head"}}
for tie in ("none", "assigned", "memory"):
    module(f"tied_{tie}", f'net::Language("{tie}")', language, **words)
module("tied_only_in_cpp", 'net::Language("memory")', lambda: language(is_tied=False), **words)

module("struct", "net::Tied{nullptr, parity::weights()}", language, words["inputs"])
module("struct_file", "net::from_file(parity::weights_file())", language, words["inputs"])
module("struct_without", "net::Tied()", language, words["inputs"])
for offset in (2, 3):
    cpp = f"[](torch::Tensor x) {{ return net::tapped(x.contiguous(), {offset}); }}"
    suite.function(
        f"tapped_{offset}", python=lambda x: (x.exp() + 2).sqrt(), cpp=cpp, inputs=[(x,)]
    )


class Tally:
    def __init__(self):
        self.count, self.seen = 0, []

    def add(self, amount=1):
        self.count += amount
        return self

    def __call__(self, times):
        return self.count * times

    def reset(self):
        self.count = 0

    def alive(self):
        return sum(tensor() is not None for tensor in self.seen)


def pass_through(self, x):
    result = x + 1
    self.seen += [weakref.ref(x), weakref.ref(result)]
    return result


setattr(Tally, "pass", pass_through)


def trace(name, *calls, **keywords):
    suite.trace(name, python=Tally, cpp="fn::Counter()", calls=calls, **keywords)


trace("trace", ("add",), ("add", parity.call(amount=4)), "count", ("__call__", 2))
trace("trace_wrong", *[("add",), ("count",)] * 6)
trace(
    "trace_forgets",
    *[("pass", x), ("alive",)] * 3,
    invariants=lambda r: isinstance(r, torch.Tensor) or r == 0,
)
trace("trace_no_cpp_method", ("add",), ("reset",))
trace("trace_no_python_method", ("missing",))
suite.trace(
    "trace_module",
    python=Net,
    cpp="net::Net()",
    calls=[("forward", image), ("eval",), ("forward", image)],
)


class Trainer:
    def __init__(self):
        self.model, self.count = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 2)), 0
        layers = self.model[::2]
        biases = {"params": [layer.bias for layer in layers], "weight_decay": 0}
        self.optimizer = torch.optim.AdamW([{"params": [layer.weight for layer in layers]}, biases])

    def step(self, x, y):
        for group in self.optimizer.param_groups:
            group["lr"] = 0.01 * (60 - self.count) / 60
        self.optimizer.zero_grad()
        loss = nn.functional.mse_loss(self.model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.25)
        self.optimizer.step()
        self.count += 1
        return loss.item()


batches = torch.randn(50, 8, 8, generator=torch.Generator().manual_seed(0))
steps = [("step", batch[:, :6], batch[:, 6:]) for batch in batches]
for fault in ["", "zero_grad", "decay", "schedule", "clipping"]:
    cpp = f'loop::Trainer("{fault}")'
    suite.trace(f"trainer_{fault}", python=Trainer, cpp=cpp, calls=[*steps, ("model",)])
