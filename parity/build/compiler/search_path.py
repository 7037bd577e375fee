"""The folders in which a compiler looks for a header."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

_LISTING = re.compile(
    r'^#include "\.\.\." search starts here:\n(.*?)'
    r"^#include <\.\.\.> search starts here:\n(.*?)^End of search list",
    re.MULTILINE | re.DOTALL,
)
_IGNORED = re.compile(r'^ignoring (?:nonexistent|duplicate) directory "(/.*)"$', re.MULTILINE)


def folders_of_flags(flags: Iterable[str]) -> list[str]:
    """Returns the folders of headers that the flags name, for where no compiler can be asked."""
    return re.findall(r"^-(?:I|iquote|isystem|idirafter)\n?(/.*)", "\n".join(flags), re.MULTILINE)


def _folders_in(listing: str) -> tuple[str, ...]:
    # A relative folder lies in the compiler's scratch folder, where no header can appear.
    return tuple(re.findall(r"^ (/.*)", listing, re.MULTILINE))


@dataclass(frozen=True)
class SearchPath:
    folders: tuple[str, ...]
    quote_folders: tuple[str, ...] = ()  # searched first, and only for a name in quotes

    @classmethod
    def from_verbose_output(cls, output: str) -> SearchPath | None:
        """Parses what `-E -v` prints, which accounts for every flag, variable and wrapper."""
        if not (listing := _LISTING.search(output)):
            return None
        quote_folders, folders = _folders_in(listing[1]), _folders_in(listing[2])
        # A missing folder may appear, and a duplicate may be a link that later leads elsewhere.
        # The compiler does not say where they stand, so they are taken to come first.
        ignored = [folder for folder in _IGNORED.findall(output) if folder not in folders]
        return cls((*dict.fromkeys(ignored), *folders), quote_folders)

    def candidates(self, name: str, beside: str | None) -> list[str]:
        """Lists the paths that are tried for `"a.h"` or `<a.h>`, by a file in folder `beside`."""
        if name[1] == "/":
            return [name[1:-1]]
        folders = self.folders
        if name.startswith('"'):
            folders = (*self.quote_folders, *folders)
            if beside:
                folders = (beside, *folders)
        return [os.path.join(folder, name[1:-1]) for folder in folders]  # noqa: PTH118 (speed)

    def names_of(self, header: str) -> set[str]:
        """Returns each name in quotes under which the search could have reached `header`."""
        prefixes = (f"{folder.rstrip('/')}/" for folder in (*self.quote_folders, *self.folders))
        return {f'"{header.removeprefix(at)}"' for at in prefixes if header.startswith(at)}
