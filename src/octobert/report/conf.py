"""Sphinx's settings for the book. Its equations are MathML, which needs no script or network."""

import re
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert

project = html_title = "The OctoBERT companion"
author = ""
extensions = ["myst_nb", "octobert.report.downloads", "octobert.report.glossary"]
suppress_warnings = ["toc.not_included"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"
nb_merge_streams = True
nb_code_prompt_show, nb_code_prompt_hide = "Show the code", "Hide the code"
html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "footer_content_items": [],
    # Anything here makes the parent theme add a hidden bar with menu buttons of its own. Its script
    # would then listen to those, and the visible buttons would do nothing.
    "navbar_persistent": [],
}
html_context = {"default_mode": "auto"}  # light or dark, as the reader's system is
html_copy_source = html_show_search_summary = False  # a page on a disk cannot fetch summaries
html_math_renderer = "mathml"
html_css_files, html_js_files = ["book.css"], ["book.js"]
html_static_path = [*html_css_files, *html_js_files]


def write_math(writer: Any, node: Any) -> None:
    """Write an equation as MathML, in a form that does not depend on the reader's fonts.

    Browsers put no space around `log`. Many fonts lack a norm's double bar, so it is two bars.
    """
    latex = re.sub(r"\\(log|ln)\b(_\d+)?", r"\\,\\\1\2\\,", node.astext())
    latex = re.sub(r"(?:\\left|\\right|\\[bB]igg?[lr]?)?\\(?:[lr]?Vert\b|\|)", r"\\text{||}", latex)
    display = "inline" if isinstance(node, nodes.math) else "block"
    writer.body.append(convert(latex, display=display))
    raise nodes.SkipNode


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (write_math, None), (write_math, None))
