"""Writes the smallest call of each known difference that shows here into its entry."""

import json
import re
import sys

from parity.judge.known import BUNDLED, bundled_known
from parity.repro.example import find_example
from parity.system.files import read_text, replace_text

text = read_text(BUNDLED)
for entry in bundled_known():
    if (
        entry.when
        and entry.holds_on("cpu")
        and entry.cause.id in (sys.argv[1:] or [entry.cause.id])
    ):
        call = find_example(entry.cause.id, sys.stderr).difference.call
        start = text.index(f'id = "{entry.cause.id}"')
        end = text.index("\nsource = ", start)
        kept = re.sub(r"\ncall = .*", "", text[start:end])
        text = f"{text[:start]}{kept}\ncall = {json.dumps(call)}{text[end:]}"
replace_text(BUNDLED, text)
