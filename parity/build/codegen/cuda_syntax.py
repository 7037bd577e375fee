"""Turns preprocessed CUDA into plain C++ for the stand-in, with every line kept in its place.

cpp/include/parity/cuda/kernels.h has the functions that the new code calls.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from parity.core.model.devices import STAND_IN

_LINE_MARKER = re.compile(r'^(# \d+ ".*"[ \d]*\n)', re.MULTILINE)
_OF_THE_SYSTEM = re.compile(r'"[ \d]* 3\b[ \d]*\n')
_ESCAPED_BYTES = re.compile(r"\\\\|(?:\\[23][0-7]{2})+")
_TOKEN = re.compile(
    r"""(?P<blank>(?:^\#.*|\s)+)
    | (?:u8|[uUL])?R"(?P<fence>[^(\s]*)\((?s:.*?)\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \d[\w'.]* | \w+
    | <<\s*< | >>\s*> | :: | -> | .""",
    re.VERBOSE | re.MULTILINE,
)
_OPENING, _CLOSING = set("([{"), set(")]}")
_OURS = "::parity::emulator::"
_ATTRIBUTES = {"__attribute__", "alignas"}
_CUDA_DEVICE = re.compile(r'"cuda(:\d+)?"')
# The longer ones come first.
_FOR_THE_STAND_IN = {
    "type ( ) . is_cuda": "is_privateuseone",
    "torch :: cuda :: is_available ( )": "true",
    "at :: cuda :: is_available ( )": "true",
    "torch :: cuda :: synchronize": "void",
    "at :: hasCUDA ( )": "true",
    ". cuda ( )": ".to(::c10::kPrivateUse1)",
    "DeviceType :: CUDA": "DeviceType::PrivateUse1",
    "DispatchKey :: CUDA": "DispatchKey::PrivateUse1",
    "DispatchKey :: AutogradCUDA": "DispatchKey::AutogradPrivateUse1",
    "is_cuda": "is_privateuseone",
    "kCUDA": "kPrivateUse1",
}
# Tells whether a source may have any of these.
MENTIONS_CUDA = re.compile(r'is_cuda|CUDA\b|\bcuda\s*(\(|::)|"cuda(:\d+)?"')


@dataclass
class _Token:
    word: str  # as the source has it
    before: str  # the blanks, the directives and the system's code that lead up to it
    text: str  # that takes its place
    marker: str  # the directive that puts the next line at this token's


def _unescaped(marker: str) -> str:
    """clang writes a path's bytes beyond ASCII in octal, and refuses to read them so."""

    def letters(found: re.Match[str]) -> str:
        if found[0] == "\\\\":
            return found[0]
        return os.fsdecode(bytes(int(octal, 8) for octal in found[0].split("\\")[1:]))

    return _ESCAPED_BYTES.sub(letters, marker)


def _tokens_of(source: str) -> list[_Token]:
    """The user's own, and a last one that is empty. The system's headers are not looked into."""
    tokens, before, is_own, line, file = [], [], True, 1, '""'
    for number, part in enumerate(_LINE_MARKER.split(source)):
        if is_marker := number % 2:
            part = _unescaped(part)
            is_own = not _OF_THE_SYSTEM.search(part)
            line, file = int(part.split()[1]), part[part.index('"') : part.rindex('"') + 1]
        if is_marker or not is_own:
            before.append(part)
            continue
        for found in _TOKEN.finditer(part):
            if found["blank"]:
                before.append(found[0])
            else:
                tokens.append(_Token(found[0], "".join(before), found[0], f"\n# {line} {file}\n"))
                before.clear()
            line += found[0].count("\n")
    return [*tokens, _Token("", "".join(before), "", "")]


class _Source:
    def __init__(self, text: str) -> None:
        self._tokens = _tokens_of(text)
        self._words = [token.word for token in self._tokens]
        self._numbers = count(1)

    def __str__(self) -> str:
        return "".join(token.before + token.text for token in self._tokens)

    def _places_of(self, *words: str) -> list[int]:
        return [at for at, word in enumerate(self._words) if word in words]

    def _outermost(self, start: int) -> Iterator[int]:
        """The places from `start` on, without what lies between brackets."""
        depth = 0
        for at in range(start, len(self._words)):
            depth -= self._words[at] in _CLOSING
            if depth <= 0:
                yield at
            depth += self._words[at] in _OPENING

    def _next(self, start: int, *words: str) -> int:
        """The next of these words outside brackets, or else the end."""
        found = (at for at in self._outermost(start) if self._words[at] in words)
        return next(found, len(self._words) - 1)

    def _start_of_statement(self, at: int) -> int:
        while at and self._words[at - 1] not in (";", "{", "}"):
            at -= 1
        return at

    def _cut(self, first: int, last: int) -> str:
        """Takes these tokens out, and returns them on one line."""
        tokens = self._tokens[first : last + 1]
        text = "".join((" " if token.before else "") + token.text for token in tokens)
        for token in tokens:
            token.text = ""
        return text

    def rename_cuda(self) -> None:
        for old, new in _FOR_THE_STAND_IN.items():
            words = old.split()
            for at in self._places_of(words[0]):
                is_unchanged = self._tokens[at].text == words[0]
                if is_unchanged and self._words[at : at + len(words)] == words:
                    self._cut(at, at + len(words) - 1)
                    self._tokens[at].text = new
        for token in self._tokens:
            if _CUDA_DEVICE.fullmatch(token.word):
                token.text = token.word.replace("cuda", STAND_IN)

    def rewrite_kernels(self) -> None:
        """The body of a kernel becomes a lambda, which its call keeps for the launch."""
        for at in self._places_of("__global__"):
            self._tokens[at].text = ""
            end, name, bounds = self._next(at, "{", ";"), "", ""
            for place in self._outermost(self._start_of_statement(at)):
                if place >= end:
                    break
                word = self._words[place]
                if word == "__launch_bounds__":
                    bounds = self._cut(place, self._next(place, ")")).replace(word, "")
                elif self._words[place + 1] in ("(", "<") and word not in _ATTRIBUTES:
                    name = name or (word if place > at and word.isidentifier() else "")
            if self._words[end] == "{":
                most = f"{_OURS}launch_bounds{bounds or '()'}"
                self._tokens[end].text += f' {_OURS}kernel("{name}", {most}, [=]() mutable {{'
                self._tokens[self._next(end, "}")].text = f"{_OURS}reach_end(); }}); }}"

    def rewrite_launches(self) -> None:
        """`kernel<<<grid, block>>>(x)` becomes `kernel(x), launch(grid, block)`."""
        for at, word in enumerate(self._words):
            if not re.fullmatch(r"<<\s*<", word) or self._words[at - 1] == "operator":
                continue
            ends = (n for n in self._outermost(at) if re.fullmatch(r">>\s*>", self._words[n]))
            if end := next((n for n in ends if self._words[n + 1] == "("), None):
                settings = self._cut(at + 1, end - 1)
                self._tokens[at].text = self._tokens[end].text = ""
                first, last = self._tokens[at], self._tokens[self._next(end + 1, ")")]
                last.text += f",{first.marker}{_OURS}launch({settings}){last.marker}"

    def _declared_names(self, start: int, end: int) -> Iterator[str]:
        name, angles = "", 0
        for at in self._outermost(start):
            word = self._words[at]
            if word != "->":
                angles += word.count("<") - word.count(">")
            if at == end or (word == "," and not angles):
                yield name
            elif word.isidentifier() and not angles and word not in _ATTRIBUTES:
                name = word
            if at >= end:
                return

    def rewrite_shared(self) -> None:
        """The declaration becomes that of a struct's fields, and each name a reference."""
        for at in self._places_of("__shared__"):
            start, end = self._start_of_statement(at), self._next(at, ";")
            kind = "extern" if "extern" in self._words[start:end] else "static"
            for token in self._tokens[start:end]:
                if token.word in ("__shared__", "extern", "static"):
                    token.text = ""
            struct = f"parity_shared_{next(self._numbers)}"
            # An array without a length may not be the first field.
            self._tokens[start].text = f"struct {struct} {{ char _; {self._tokens[start].text}"
            self._tokens[end].text += " };"
            for name in self._declared_names(start, end):
                memory = f'{_OURS}{kind}_shared<decltype({struct}::{name})>("{name}")'
                self._tokens[end].text += f" static auto& {name} = {memory};"

    def refuse_assembly(self) -> None:
        for at in self._places_of("asm", "__asm", "__asm__"):
            start = self._next(at, "(")
            if self._words[start + 1] != '""':  # which only holds the optimiser back
                self._cut(at, self._next(start, ")"))
                self._tokens[at].text = f'{_OURS}refuse("inline PTX")'


def for_the_stand_in(preprocessed: str, is_cuda: bool) -> str:
    """In any source, the device CUDA becomes the stand-in. A .cu file has kernels too."""
    source = _Source(preprocessed)
    source.rename_cuda()
    if is_cuda:
        source.refuse_assembly()
        source.rewrite_shared()
        source.rewrite_launches()
        source.rewrite_kernels()
    return str(source)
