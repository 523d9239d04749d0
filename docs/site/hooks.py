"""What MkDocs does to each page besides its Markdown."""


def on_page_content(html: str, **_: object) -> str:
    """A bar within a table's cell is escaped. GitHub drops that backslash in code too, and MkDocs does not."""
    return "\n".join(line.replace("\\|", "|") if line.startswith("<td") else line for line in html.split("\n"))
