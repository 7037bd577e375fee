"""What tells one difference from another when their calls are not the same."""

import re


def symptom(aspect: str, where: str, refusal: str, are_values: bool) -> str:
    """Returns what stays the same of a difference when its call gets other sizes and numbers."""
    if refusal:
        words = re.sub(r"'.*?'|-?\d[\d.e+-]*|\[.*?\]|\(.*?\)|-?\b(inf|nan)\b", "", refusal)
        return " ".join(words.split()[:12])
    place = " ".join([aspect, *re.findall(r"\['(\w+)'\]", where)[:1]])
    return f"{place} values" if are_values else place
