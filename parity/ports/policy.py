"""How a port is checked. A new check is one more line of `_checks`."""

from __future__ import annotations

from collections.abc import Iterator

from parity.core.model.case import Case, Port
from parity.core.model.policy import Policy
from parity.engine.examination import Check, Plan
from parity.ports.checks import varying
from parity.ports.checks.constants import Constants
from parity.ports.checks.layers import LayerCheck
from parity.ports.checks.outputs import PoisonedOutputs
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.checks.randomness import Distribution, RandomCalls, Seeds
from parity.ports.checks.repeating import Aliasing, Opcheck, Repeat, SecondDerivatives, Threads
from parity.ports.checks.sizing import NamedSizes
from parity.ports.checks.varying import Varying
from parity.ports.explaining import explain
from parity.ports.locate.locator import Locator
from parity.ports.reach.follower import Reach


def _variations(port: Port, calls: OwnCalls, reach: Reach) -> Iterator[Check]:
    if port.sized and port.sized.defaults and port.vary != frozenset():
        yield NamedSizes(calls, reach, port.sized)
    if port.vary is None:
        if not port.sized:
            yield Varying(calls, reach, "size", varying.sizes_of_an_export)
        yield Varying(calls, reach, "layout", varying.usual_layouts)
        return
    if "layout" in port.vary:
        yield Varying(calls, reach, "layout", varying.all_layouts, compares_places=True)
    if "size" in port.vary and not (port.sized and port.sized.defaults):
        yield Varying(calls, reach, "size", varying.all_sizes)
    if "layout" in port.vary:
        yield Varying(calls, reach, "layout", varying.layouts_at_an_odd_size)
    if "values" in port.vary:
        yield Varying(calls, reach, "values", varying.finite_values)
        yield Varying(calls, reach, "nonfinite", varying.nonfinite_values)
    if "dtype" in port.vary:
        yield Varying(calls, reach, "dtype", varying.other_dtypes)


def _checks(
    port: Port, calls: OwnCalls, random: RandomCalls, outputs: PoisonedOutputs
) -> Iterator[Check]:
    yield Distribution(random)
    yield Repeat(calls)
    yield outputs
    yield Seeds(random, calls)
    yield Aliasing(calls)
    yield Threads(calls)
    if port.kind == "function":
        yield SecondDerivatives(calls)
        if port.built:
            yield Opcheck(calls)
    reach = Reach(calls)
    yield from _variations(port, calls, reach)
    yield reach


def _plan(case: Case) -> Plan:
    assert case.port
    calls, random, constants, layers = OwnCalls(), RandomCalls(), Constants(), LayerCheck(case)
    outputs = PoisonedOutputs()
    watchers = calls.watch, random.watch, constants.watch, layers.watch, outputs.watch
    return Plan([constants, layers, *_checks(case.port, calls, random, outputs)], watchers)


PORTS = Policy(
    is_hand_written=True,
    may_keep_state=True,
    may_be_large=True,
    poisons_memory=True,
    plan=_plan,
    make_locator=Locator,
    explain=explain,
)
