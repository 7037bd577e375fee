"""What a draw must keep to, because a kernel that both sides share trusts it."""

from parity.core.model.calls import Call, Sample
from parity.libtorch.explore.edits import calls_of


def _labels_are_in_range(given: Call) -> bool:
    """Checks the labels, because the CTC kernel writes wherever one points."""
    scores, labels = given.args[:2]
    return bool(((labels >= 0) & (labels < scores.shape[-1])).all())


def _every_index_has_a_bag(given: Call) -> bool:
    """Checks the last offset.

    For an index past it, the backward pass reads past the gradient's end.
    """
    indices, offsets = given.args[0], given.kwargs.get("offsets")
    return offsets is None or bool(offsets.flatten()[-1] == indices.numel())


def is_defined(api: str, sample: Sample) -> bool:
    if sample.call and "ctc" in api.lower():
        return _labels_are_in_range(sample.call)
    if sample.call and any(
        given.kwargs.get("include_last_offset") for given, _ in calls_of(sample)
    ):
        return _every_index_has_a_bag(sample.call)
    return True
