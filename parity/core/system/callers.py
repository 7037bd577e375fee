"""Tells the user's own Python from that of torch-parity and of installed libraries."""

from __future__ import annotations

import sys
import sysconfig
from functools import cache
from pathlib import Path
from traceback import walk_stack

_OF_OTHERS = (str(Path(__file__).parents[2]) + "/", sysconfig.get_path("stdlib") + "/", "<")


@cache
def is_users_file(file: str) -> bool:
    is_installed = bool({"site-packages", "dist-packages"} & set(Path(file).parts))
    return not (is_installed or file.startswith(_OF_OTHERS))


def is_called_by_user() -> bool:
    """Whether the function that asks has been called from the user's own code."""
    return is_users_file(sys._getframe(2).f_code.co_filename)


def users_files_on_the_stack() -> list[str]:
    files = (frame.f_code.co_filename for frame, _ in walk_stack(None))
    return [file for file in dict.fromkeys(files) if is_users_file(file) and file.endswith(".py")]
