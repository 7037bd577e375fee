"""What every API of the tracker offers."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from parity.core.model.calls import Call, Sample
from parity.core.model.case import Case, Checks, Inexpressible, Step, Trial
from parity.core.model.errors import CaseError


class BadSignature(CaseError):
    """Python's own signature does not take the arguments, so there is no call to compare."""


class Checkable(ABC):
    """An API of both frontends, which turns samples into trials without any compile."""

    label: str

    @abstractmethod
    def trial_of(self, sample: Sample, seed: int) -> Trial | Inexpressible: ...

    @abstractmethod
    def case(self, trials: Callable[[], Iterable[Trial | Inexpressible]], checks: Checks) -> Case:
        """Makes the case.

        Any trial with nested options must exist by now, so that their C++ is built too.
        """


def bind(signature: inspect.Signature, name: str, given: Call) -> Step:
    try:
        signature.bind(*given.args, **given.kwargs)
    except TypeError as error:
        raise BadSignature(f"{name} cannot be called so: {error}.") from error
    return Step(given.args, given.kwargs, tuple(signature.parameters)[: len(given.args)])
