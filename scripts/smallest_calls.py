"""Writes the smallest call of each known difference, or of those named, into its entry."""

import json
import re
import sys

from parity.core.system.files import read_text, replace_text
from parity.libtorch.known import BUNDLED, bundled_known
from parity.libtorch.repro.example import find_example

for entry in bundled_known():
    name = entry.cause.id
    is_wanted = name in sys.argv[1:] or not sys.argv[1:]
    if is_wanted and entry.when and entry.holds_on("cpu"):
        call, text = find_example(name, sys.stderr).difference.call, read_text(BUNDLED)
        start = text.index(f'id = "{name}"')
        end = text.index("\nsource = ", start)
        kept = re.sub(r"\ncall = .*", "", text[start:end])
        replace_text(BUNDLED, f"{text[:start]}{kept}\ncall = {json.dumps(call)}{text[end:]}")
