"""The API page, which `docs/generate_api.py` writes from the docstrings."""

import runpy

from octobert.core.storage import ROOT

GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))


def test_the_page_is_up_to_date():
    committed = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert committed == GENERATOR["write_page"](), "Run: ./run python docs/generate_api.py"


def test_a_docstring_s_sections_become_markdown():
    docstring = (
        "Add.\n\nArgs:\n    a: The first,\n        note: any.\n    b: Other.\n\nReturns:\n    Sum."
    )
    assert GENERATOR["as_markdown"](docstring) == (
        "Add.\n\n**Arguments**\n\n- `a`: The first,\n  note: any.\n- `b`: Other.\n\n"
        "**Returns**\n\nSum."
    )
