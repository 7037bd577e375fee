"""Links extensions with `torch.utils.cpp_extension`: one JSON request a line on standard input.

It runs as a script in a process of its own, and imports torch while the compilers work.
"""

import gc
import json
import sys
from pathlib import Path

DONE = "-- link finished --"


class _Linked(BaseException):
    pass


def _stop_before_loading(event: str, arguments: tuple[object, ...]) -> None:
    # `load_inline` ends by importing the library, whose static initialisers may crash or hang.
    if event == "import" and str(arguments[0]).startswith("parity_link_"):
        raise _Linked


def main() -> None:
    gc.disable()  # which makes importing torch a fifth faster
    from torch.utils.cpp_extension import load_inline

    sys.addaudithook(_stop_before_loading)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            load_inline(
                request["name"],
                request["table"],
                extra_ldflags=request["ldflags"],
                build_directory=request["folder"],
                no_implicit_headers=True,
                verbose=True,
            )
        except _Linked:
            Path(request["folder"], request["name"] + ".so").rename(request["product"])
        except (RuntimeError, OSError) as error:
            print(error)
        print(f"\n{DONE}", flush=True)


if __name__ == "__main__":
    main()
