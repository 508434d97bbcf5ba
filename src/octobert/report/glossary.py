"""A Sphinx extension that makes `docs/glossary.md` a glossary, and links each term's first use.

That page is plain Markdown, so that it also reads well on GitHub. Each entry is a list item of the
form `- **Term**, **synonym**: definition`.
"""

import re
from collections.abc import Iterator
from textwrap import dedent, indent
from typing import Any

from docutils import nodes
from sphinx.util.nodes import make_refnode

PAGE = "docs/glossary"
ENTRY = re.compile(r"^- (?P<terms>\*\*.+?\*\*): (?P<definition>.*\n(?:  .*\n)*)", re.MULTILINE)
NEVER_LINKED = (nodes.reference, nodes.literal, nodes.math, nodes.raw, nodes.table)


def write_directives(app: Any, page: str, source: list[str]) -> None:
    """Rewrite each entry as Sphinx's directive, which also puts its terms in the search index."""

    def directive(entry: re.Match[str]) -> str:
        terms = "\n".join(re.findall(r"\*\*(.+?)\*\*", entry["terms"]))
        definition = indent(dedent(f"  {entry['definition']}"), "  ")
        return f"```{{glossary}}\n{terms}\n{definition}```\n"

    if page == PAGE:
        source[0] = ENTRY.sub(directive, source[0])


def link_first_uses(app: Any, tree: Any, page: str) -> None:
    """Link the first use of each entry in a page's paragraphs, under any of the entry's terms."""
    if page == PAGE:
        return
    terms = list(app.env.get_doctree(PAGE).findall(nodes.term))
    terms.sort(key=lambda term: -len(term.astext()))  # "grounding losses" wins over "grounding"
    any_term = "|".join(f"({_spellings(term.astext())})" for term in terms)
    pattern = re.compile(rf"(?<![\w@/-])(?:{any_term})(?![\w@/-])")
    linked_entries = set()

    for parent, text in list(_prose(tree)):
        pieces, position = [], 0
        for use in pattern.finditer(text):
            term = terms[(use.lastindex or 0) - 1]
            if term.parent not in linked_entries:
                linked_entries.add(term.parent)
                link = make_refnode(app.builder, page, PAGE, term["ids"][0], nodes.Text(use[0]))
                link["classes"].append("term")
                pieces += [nodes.Text(text[position : use.start()]), link]
                position = use.end()
        if pieces:
            # Equal texts compare as equal, so `parent.replace` could take the wrong one.
            index = [child is text for child in parent.children].index(True)
            parent[index : index + 1] = [*pieces, nodes.Text(text[position:])]


def _spellings(term: str) -> str:
    """Match a term in the singular or plural. An acronym such as TRANSFER keeps its capitals."""
    if term.isupper():
        return re.escape(term)
    words = re.escape(term.removesuffix("s")).replace(r"\ ", r"\s")
    return f"(?i:{words}s?)"


def _prose(node: Any, in_paragraph: bool = False) -> Iterator[tuple[Any, nodes.Text]]:
    """Yield each piece of running text with its parent, in reading order."""
    for child in node.children:
        if isinstance(child, nodes.Text) and in_paragraph:
            yield node, child
        elif not isinstance(child, NEVER_LINKED):
            yield from _prose(child, in_paragraph or isinstance(child, nodes.paragraph))


def setup(app: Any) -> None:
    app.connect("source-read", write_directives)
    app.connect("doctree-resolved", link_first_uses)
