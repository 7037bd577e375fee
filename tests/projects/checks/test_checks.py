"""A user's suite in which each kind of check has a planted fault to catch."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

import parity

suite = parity.Suite()
x = torch.linspace(-2, 2, 24).view(2, 3, 4)


def softmax(name, cpp, **keywords):
    params = {"constructor": parity.wrap_functional(F.softmax, dim=1), "input_size": (3, 4)}
    suite.add(params | {"fullname": name, "cpp_function_call": cpp}, **keywords)


def norm(name, options):
    params = {"module_name": "BatchNorm1d", "constructor_args": (3,), "input_size": (4, 3)}
    suite.add(
        params | {"desc": name, "cpp_constructor_args": f"torch::nn::BatchNorm1dOptions{options}"}
    )


def is_positive(output):
    return (output > 0).all()


softmax("right", "F::softmax(i0, 1)")
softmax("wrong_dim", "F::softmax(i0, 0)")
softmax("half_detached", "(F::softmax(i0, 1) + F::softmax(i0.detach(), 1)) / 2")
softmax("detached", "F::softmax(i0, 1).detach()")
softmax("wrong_dtype", "F::softmax(i0, 1).to(torch::kDouble)")
softmax("wrong_shape", "F::softmax(i0, 1).flatten()")
softmax("wrong_structure", "std::make_tuple(F::softmax(i0, 1))")
softmax("changes_input", "F::softmax(i0.add_(1), 1)")
softmax("refuses", "F::softmax(i0, 5)")
softmax("a_little_off", "F::softmax(i0, 1) + 1e-3")
softmax("tolerated", "F::softmax(i0, 1) + 1e-3", atol=1e-2)
softmax("expected", "F::softmax(i0, 0)", xfail="on purpose")
softmax("expected_but_right", "F::softmax(i0, 1)", xfail="on purpose")
softmax("right", "F::softmax(i0, 1)")
suite.add({"fullname": "no_cpp", "constructor": parity.wrap_functional(F.relu), "input": x})
suite.add(
    {
        "fullname": "seeded",
        "constructor": parity.wrap_functional(F.dropout, p=0.5),
        "cpp_options_args": "F::DropoutFuncOptions().p(0.5)",
        "input_size": (50,),
    }
)
suite.add(
    {
        "fullname": "python_raises",
        "constructor": parity.wrap_functional(F.softmax, dim=5),
        "cpp_options_args": "F::SoftmaxFuncOptions(5)",
        "input": x,
    }
)

norm("right", "(3)")
norm("wrong_momentum", "(3).momentum(0.2)")
norm("wrong_eps", "(3).eps(0.1)")
norm("no_weights", "(3).affine(false)")

suite.function("soft", python=partial(F.softmax, dim=1), inputs=[(x,), (x.transpose(0, 2),)])
suite.function("keywords", python=F.softshrink, inputs=[parity.call(x, lambd=0.2)])
suite.function(
    "indices",
    python=partial(F.max_pool1d, kernel_size=[2], stride=None, return_indices=True),
    inputs=[(x,)],
)
suite.function(
    "in_place", python=partial(F.relu, inplace=True), inputs=[(x,)], invariants=[is_positive]
)
suite.function(
    "weighted",
    python=partial(F.nll_loss, weight=torch.rand(4)),
    inputs=[(x[0], torch.tensor([0, 1, 2]))],
)
suite.function("unbatched", python=F.nll_loss, inputs=[(x[0, 0], torch.tensor(1))])
suite.function("both_refuse", python=partial(F.softmax, dim=7), inputs=[(x,)])
suite.function("all_nan", python=F.relu, inputs=[(x * torch.nan,), (x[:0],)])
suite.function("no_such_value", python=F.softmax, inputs=[parity.call(x, dim=1), (x,)])
suite.function("no_such_api", python=F.hardswish, inputs=[(x,)])
suite.function("no_inputs", python=F.relu, inputs=[])
suite.function("cannot_cross", python=F.relu, inputs=[parity.call(x, inplace=object())])
suite.function("other_layout", python=F.gumbel_softmax, inputs=[(x.transpose(0, 2),)])
suite.function(
    "hidden_by_gradients",
    python=partial(F.instance_norm, running_mean=torch.zeros(3), running_var=torch.ones(3)),
    inputs=[(x[:1, :, :1],)],
)
suite.module("conv", python=partial(nn.Conv1d, 3, 4, 2, padding="same"), inputs=[(x,)])
suite.module("double", python=partial(nn.Linear, 4, 2, dtype=torch.float64), inputs=[(x.double(),)])
suite.module("no_such_option", python=partial(nn.LayerNorm, 4, bias=False), inputs=[(x,)])
suite.module("refused_later", python=partial(nn.GroupNorm, 2, 3), inputs=[(x,)])
suite.module(
    "initial",
    python=partial(nn.EmbeddingBag, 3, 2, padding_idx=0),
    inputs=[(torch.tensor([[1, 2]]),)],
)
suite.module(
    "nested",
    python=partial(nn.TripletMarginWithDistanceLoss, distance_function=nn.PairwiseDistance(p=1)),
    inputs=[(x[0], x[1], x[0].flip(0))],
)
suite.module(
    "unsayable_call",
    python=partial(nn.ConvTranspose1d, 1, 1, 1, padding_mode="reflect"),
    inputs=[parity.call(torch.ones(1, 1, 1), output_size=1)],
)
suite.module("no_calls", python=nn.ReLU, inputs=[])
suite.function("wrong_axis", python=F.dropout2d, inputs=[(x.repeat(4, 4, 1).transpose(1, 2),)])
suite.add(
    {
        "module_name": "BCEWithLogitsLoss",
        "constructor_args": (torch.ones(4),),
        "cpp_constructor_args": "torch::nn::BCEWithLogitsLossOptions().weight(torch::zeros(4))",
        "input_size": (3, 4),
        "target_size": (3, 4),
    }
)
suite.add(
    {
        "fullname": "detached_extra",
        "constructor": parity.wrap_functional(F.linear),
        "cpp_function_call": "F::linear(i0, e0.detach())",
        "input": x,
        "extra_args": (x[0],),
    }
)
suite.add(
    {
        "fullname": "python_backward",
        "constructor": parity.wrap_functional(lambda x: x.sigmoid().mul_(2)),
        "cpp_function_call": "F::relu(i0.sigmoid() * 2)",
        "input": x,
    }
)


def script(name, api, make, *calls):
    suite.script(name, api=api, make=make, calls=calls)


weights = [x[0].double()]
script(
    "sgd",
    "torch::optim::SGD",
    parity.call(weights, lr=0.1, momentum=0.5),
    ("step", 5),
    "reload",
    "step",
)
script(
    "group",
    "torch::optim::SGD",
    parity.call([{"params": weights, "weight_decay": 0}], weight_decay=0.5),
    "step",
)
script("curve", "torch::optim::StepLR", parity.call([1.0], 2, gamma=0.5), ("step", [0] * 4))
script(
    "ranks",
    "torch::data::samplers::DistributedRandomSampler",
    parity.call(6, num_replicas=2),
    "properties",
)
script("twice", "torch::nn::Sequential", parity.call(), ("append", 1), ("append", 1), "sgd_step")
script("cloned", "torch::nn::LSTM", parity.call(4, 2), "clone", ("forward", x))
script("converted", "torch::nn::BatchNorm1d", parity.call(3), ("to", torch.float64))
script("no_such_call", "torch::optim::SGD", parity.call(weights), "stpe")
script("no_such_label", "torch::optim::SDG", parity.call(weights), "step")
suite.function(
    "initialiser", python=nn.init.kaiming_normal_, inputs=[parity.call(x, mode="fan_out")]
)
suite.function("clipped", python=nn.utils.clip_grad_norm_, inputs=[([x, None], 0.5)])
script("ill_typed", "torch::optim::SGD", parity.call(weights), "step", ("step", "x"), "step")
