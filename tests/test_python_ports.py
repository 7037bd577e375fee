"""A module or a trace whose `cpp` is Python: its weights, its taps and its stored dumps."""

import copy
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

import parity
from parity.core.model.errors import CaseError
from parity.core.model.result import Result
from parity.core.values.seeding import isolated
from parity.engine.examination import check
from parity.engine.sides.built import BuiltPorts
from parity.engine.sides.threads import on_threads
from parity.report.terminal import describe

x = torch.randn(5, 4, generator=torch.Generator().manual_seed(0))


def hosted(kind, python, port, may_fork=False, **keywords):
    suite = parity.Suite()
    getattr(suite, kind)("case", python=python, cpp=port, **keywords)
    [case] = [declared.load() for declared in suite]
    ports = BuiltPorts([case], 20 if may_fork else 0, may_fork)
    try:
        with isolated(0, torch.float32), on_threads(1):
            blank = Result("case", "case", "cpu", "error")
            return check(case, ports.backend("cpu"), lambda *_: None, blank)
    finally:
        ports.close()


def module(python, port, **keywords):
    return hosted("module", python, port, **{"inputs": [(x,)], "vary": False, **keywords})


def net(slope=0.01, norm=nn.LayerNorm):
    return nn.Sequential(nn.Linear(4, 6), norm(6), nn.LeakyReLU(slope), nn.Linear(6, 3))


def trained():
    torch.manual_seed(1)
    made = net()
    for parameter in made.parameters():
        nn.init.normal_(parameter)
    return made


def in_numpy(weights, x, slope=0.01, gain=1, tap=parity.tap):
    w = {name: tensor.numpy() for name, tensor in weights.items()}
    h = x.detach().numpy() @ w["0.weight"].T + w["0.bias"]
    tap(h, "projected")
    h = (h - h.mean(1, keepdims=True)) / np.sqrt(h.var(1, keepdims=True) + 1e-5)
    h = h * w["1.weight"] ** gain + w["1.bias"]
    tap(h.T, "normalized")
    h = np.where(h > 0, h, slope * h)
    tap(h.ravel(), "activated")
    return h @ w["3.weight"].T + w["3.bias"]


def loading(load=load_file, **faults):
    return lambda: partial(in_numpy, load(parity.weights_file()), **faults)


def test_a_module_gets_the_weights_by_name():
    assert module(net, net).status == "agree"
    [found] = module(net, partial(net, 0.2)).differences
    assert (found.where, found.diagnosis.proven) == ("2", True)


def test_a_norm_that_ignores_its_gain_differs():
    class NoGain(nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, [6], None, self.bias)

    assert module(net, partial(net, norm=NoGain)).differences[0].where == "1"


def test_gradients_and_buffers_are_compared():
    class Detached(nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, [6], self.weight + self.weight - self.weight.detach(), self.bias)

    assert [(d.aspect, d.where) for d in module(net, partial(net, norm=Detached)).differences] == [
        ("param_grad", "1.weight")
    ]
    batched, fast = (partial(net, norm=partial(nn.BatchNorm1d, momentum=m)) for m in (0.1, 0.2))
    assert module(batched, batched, modes=["train", "eval"]).status == "agree"
    assert module(batched, fast, modes="train").differences[0].where == "1.running_mean"


def test_dropout_is_compared_draw_for_draw():
    def dropping(p):
        return lambda: nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(p))

    result = module(dropping(0.5), dropping(0.4), modes="train")
    assert (result.status, result.differences[0].check) == ("differ", "")


def test_a_module_that_the_user_holds_is_left_as_it_was():
    held = net(norm=nn.BatchNorm1d)
    before = copy.deepcopy(held.state_dict())
    assert module(partial(net, norm=nn.BatchNorm1d), held, modes="train").status == "agree"
    assert all(map(torch.equal, before.values(), held.state_dict().values())) and held.training


def test_any_object_loads_the_weights_file():
    assert module(net, loading(), vary=None).status == "agree"
    assert module(net, loading(gain=0)).status == "differ"


def test_a_tap_gives_the_layer_and_its_label_stands_for_the_line():
    result = module(net, loading(slope=0.2))
    [found] = result.differences
    assert (found.where, found.cpp_line, found.diagnosis.proven) == ("2", "activated", True)
    assert "in C++      activated" in describe(result, declared_at="", rerun="")


def test_a_tap_does_nothing_outside_a_check_and_the_file_is_refused():
    assert parity.tap(object(), "unused") is None
    with pytest.raises(CaseError, match="only while"):
        parity.weights_file()


def replaying(**faults):
    dumps = []
    output = in_numpy(trained().state_dict(), x, tap=lambda *dump: dumps.append(dump), **faults)

    def replay(_):
        for values, label in dumps:
            parity.tap(values, label)
        return output

    return lambda: replay


def test_stored_dumps_get_their_layer_and_a_cause_that_is_not_proven():
    assert module(trained, replaying(), weights="own", vary=None).status == "agree"
    [found] = module(trained, replaying(slope=0.2), weights="own").differences
    assert (found.where, found.cpp_line, found.diagnosis.proven) == ("2", "activated", False)
    assert "0.2" in found.diagnosis.text


def test_a_port_that_gets_no_weights_is_an_error():
    with pytest.raises(CaseError, match=r"Let it load parity\.weights_file"):
        module(net, replaying())
    with pytest.raises(CaseError, match="there is none"):
        module(net, loading(), weights="own")
    with pytest.raises(CaseError, match="no `__call__` and no `forward`"):
        module(net, object)


def save(model, path):
    torch.save(model.state_dict(), path)


def test_an_export_has_the_weights_with_their_offsets():
    assert module(net, loading(torch.load), export=save).status == "agree"
    assert module(net, loading(torch.load, gain=0), export=save).status == "differ"


def test_an_exporter_that_spoils_the_weights_in_place_does_not_change_the_original():
    def spoiling(model, path):
        model[1].weight.data.fill_(1)
        save(model, path)

    assert module(net, loading(torch.load), export=spoiling).status == "differ"


def test_a_module_that_loads_the_export_gets_no_copy():
    def forgetful():
        made = net()
        made[3].load_state_dict({"weight": torch.load(parity.weights_file())["3.weight"]}, False)
        return made

    assert module(net, forgetful, export=save).status == "differ"


def test_the_file_lasts_as_long_as_the_object():
    paths = []

    def lazy():
        paths.append(path := parity.weights_file())
        return lambda x: in_numpy(load_file(path), x)

    assert module(net, lazy).status == "agree"
    assert paths and not any(Path(path).exists() for path in paths)


class Summing:
    def __init__(self, decay=1):
        self.model, self.decay, self.total = net(), decay, 0

    def push(self, x):
        self.total = self.decay * self.total + self.model(x).detach()
        return self.total


CALLS = [("push", x), ("push", 2 * x), ("total",)]


def test_a_trace_keeps_its_object_and_copies_the_weights_of_its_model():
    def seeded_otherwise():
        torch.manual_seed(5)
        return Summing()

    assert hosted("trace", Summing, seeded_otherwise, calls=CALLS).status == "agree"
    [found] = hosted("trace", Summing, partial(Summing, 0.9), calls=CALLS).differences
    assert found.where.startswith("calls[1]")


def test_a_port_that_dies_costs_only_its_case():
    def dying():
        parity.weights_file()
        return lambda _: os.abort()

    assert module(net, dying, may_fork=True).status == "crash"
    assert module(net, loading(), may_fork=True).status == "agree"


def test_taps_of_single_rows_are_put_together():
    def by_rows():
        weights = load_file(parity.weights_file())
        return lambda x: np.concatenate([in_numpy(weights, row[None], slope=0.2) for row in x])

    [found] = module(net, by_rows).differences
    assert (found.where, found.cpp_line, found.diagnosis.proven) == ("2", "activated", True)


def test_a_head_that_is_tied_to_the_embedding_is_no_swap():
    def untied():
        return nn.Sequential(nn.Embedding(9, 4), nn.Tanh(), nn.Linear(4, 9, bias=False))

    def tied():
        table = load_file(parity.weights_file())["0.weight"]
        return lambda ids: table[ids].tanh() @ table.T

    [found] = module(untied, tied, inputs=[(torch.tensor([3, 7, 1, 8]),)]).differences
    assert found.diagnosis.text.startswith("C++ uses `0.weight` in the place of `2.weight`.")


@pytest.mark.parametrize(("ending", "status"), [("exit 1", "agree"), ("kill -SEGV $$", "differ")])
@pytest.mark.parametrize("check", [True, False])
def test_a_program_may_refuse_a_size_and_may_not_crash_on_it(ending, status, check):
    def port(x):
        if len(x) > 32 and subprocess.run(ending, shell=True, check=check).returncode:
            raise RuntimeError("the program has failed")
        return 2 * x

    result = hosted("function", lambda x: 2 * x, port, inputs=lambda n=8: (torch.randn(n),))
    assert result.status == status
