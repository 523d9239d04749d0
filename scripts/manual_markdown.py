"""The pieces of Markdown that scripts/manual puts together."""

import re
from collections.abc import Iterable, Sequence


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) for row in [titles, *rows]]
    head, *body = (re.sub(r"\|  (?=\|)", "| ", f"| {line} |") for line in lines)
    return "\n".join([head, "|---" * len(titles) + "|", *body])


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


def plain(text: str) -> str:
    """Help text as Markdown, with flags, units and names that have an underscore set as code."""
    name = r"--[a-z][\w-]*|(?:2th|[A-Za-z]+)_\w+(?:\^-\d)?"
    text = re.sub(rf"(?<![\w`'/.{{$-])({name})(?![\w`^]|[.:=/]\w)", r"`\1`", text)
    return text.replace("<", "&lt;").replace("*", "\\*")
