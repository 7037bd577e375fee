"""The end of a search, as text."""

from collections.abc import Iterator

from parity.libtorch.explore.paste import IMPORTS
from parity.libtorch.explore.search import SearchResult
from parity.report.terminal import assumption, call_rows


def _counterexamples(search: SearchResult) -> Iterator[str]:
    if search.groups:
        yield f"Each case below runs under pytest, after these lines:\n\n{IMPORTS}\n"
    for number, group in enumerate(search.groups, start=1):
        first = min(group, key=lambda found: len(found.differences[0].case))
        yield f"# New difference {number}, in {', '.join(sorted(found.label for found in group))}"
        shown = [item for item in first.differences if item.call == first.differences[0].call]
        yield from (f"#{line}" for row in call_rows(shown[:4]) for line in row.splitlines())
        yield f"{first.differences[0].case}\n"


def summary(search: SearchResult, seed: int) -> Iterator[str]:
    cases = search.run.cases
    width = max((len(result.api) for result in cases), default=0)
    yield f"{'API':<{width}}    draws  valid  known differences"
    for result in cases:
        known = ", ".join(item.cause.id for item in result.differences if item.cause)
        share = result.valid_draws / max(result.draws, 1)
        yield f"{result.api:<{width}}  {result.draws:>7,}  {share:>5.0%}  {known}".rstrip()
    yield ""
    yield from _counterexamples(search)
    for result in cases:
        yield from (f"{result.api}: {note}" for note in result.notes)
        if result.status == "error":
            yield f"{result.api}: error: {result.message}"
    yield from assumption(search.run)
    draws = sum(result.draws for result in cases)
    valid = sum(result.valid_draws for result in cases)
    yield (
        f"{len(search.groups)} new differences in {draws:,} draws on {len(cases)} APIs, with seed "
        f"{seed}. {valid / max(draws, 1):.0%} were valid calls; "
        f"{draws / search.seconds:.0f} draws a second."
    )
