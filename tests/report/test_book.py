"""The book and the notebooks for a class, wherever they are copied."""

import re
import shutil
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest
from lxml import html
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from octobert.cli import main
from octobert.core.storage import ROOT
from octobert.pipeline.notebooks import find_notebooks, on_request
from octobert.report import plain
from octobert.report.book import write_report

SHOWN = pd.DataFrame({"Model": ["=1+1", "a, b"], "Score": ["007", "1,200"]})
TYPED = "<b>{doc}`x` $y$ [z](javascript:1)"


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """The committed notebooks and one of users' text, built and then moved."""
    work = tmp_path_factory.mktemp("book")
    shutil.copytree(ROOT / "figures/flickr-cpu", figures := work / "run/figures")
    (figures / "private").mkdir()
    for name in ("a <b> #1.csv", "private/photograph.png"):
        (figures / name).touch()
    outputs = [{"text/html": SHOWN.to_html(index=False)}, {"text/markdown": plain(TYPED)}]
    cells = [new_markdown_cell("# Mine")]
    cells += [new_code_cell("x", outputs=[new_output("display_data", data)]) for data in outputs]
    cells[-1].metadata["tags"] = ["answer"]
    metadata = nbformat.read(find_notebooks()[0], 4).metadata
    nbformat.write(new_notebook(cells=cells, metadata=metadata), mine := work / "99_mine.ipynb")
    executed = [path for path in find_notebooks() if not on_request(path)]
    write_report([*executed, mine], figures, work / "run/report", "About <b>")
    assert {path.name for path in (work / "run").iterdir()} == {"figures", "report"}
    folder = (work / "run/report").rename(work / "moved")
    return {
        path.relative_to(folder).as_posix(): html.parse(path).getroot()
        for path in folder.rglob("*.html")
        if "_static" not in path.parts
    }, folder


def test_no_link_is_dead_and_nothing_loads_from_a_network(book):
    (pages, folder), dead = book, []
    ids = {(folder / name).resolve(): {"", *page.xpath("//@id")} for name, page in pages.items()}
    for name, page in pages.items():
        assert not [url for url in page.xpath("//@src | //link/@href") if "//" in url], name
        assert not page.xpath("//article//*[contains(@class, 'xref myst')]"), (
            name
        )  # what MyST did not find
        for url in map(urlsplit, {*page.xpath("//article//@href | //nav//@href | //@src")}):
            file = (folder / name).parent / (unquote(url.path) or name.split("/")[-1])
            inside = file.is_file() and file.resolve().is_relative_to(folder.resolve())
            if not (url.scheme or inside and url.fragment in ids.get(file.resolve(), [""])):
                dead.append((name, url.geturl()))
    assert not dead and not (folder / "figures" / "private").exists()


def test_each_finding_leads_to_its_chapter_which_opens_with_it(book):
    pages, _ = book
    chapters = pages["index.html"].xpath("//article//li[contains(@class, 'toctree-l1')]/a/@href")
    assert chapters[2:4] == ["02_model.html", "14_from_scratch.html"]
    found = pages["index.html"].xpath("//h3/a[contains(@class, 'reference')]/@href")
    assert len(found) == 16 and "14_from_scratch.html" not in found  # that one did not run
    for name in found:
        assert len(pages[name].xpath("//div[@class='answer']/p")) > 1, name
    assert "did not execute" in pages["14_from_scratch.html"].text_content()


def test_equations_are_typeset_and_users_text_stays_text(book):
    pages, _ = book
    assert sum(len(page.xpath("//math[@display='block']")) for page in pages.values()) > 10
    for name in ("index.html", "99_mine.html", "files.html"):
        assert not pages[name].xpath("//article//b | //article//math"), name
    assert TYPED in pages["index.html"].text_content()


def test_a_table_downloads_as_it_was_saved_or_else_as_it_is_shown(book):
    pages, folder = book
    (shown,) = pages["99_mine.html"].xpath("//p[@class='download']/a/@href")
    assert pd.read_csv(folder / shown, dtype=str).equals(SHOWN.replace("=1+1", "'=1+1"))
    assert "figures/table_3.csv" in pages["04_baselines.html"].xpath(
        "//p[@class='download']//@href"
    )


def test_copies_for_a_class_have_no_dead_link_and_overwrite_nothing(tmp_path, capsys):
    assert main(["notebooks", str(tmp_path / "class")]) == 0
    copies = sorted(tmp_path.glob("class/*.ipynb"))
    assert [copy.name for copy in copies] == [path.name for path in find_notebooks()]
    for page in [*copies, *tmp_path.glob("class/docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|yml|png|csv))[#)]", page.read_text()):
            assert (page.parent / target).is_file(), (page.name, target)

    (mine := tmp_path / copies[-1].name).write_text("mine")
    assert main(["notebooks", str(tmp_path)]) == 2 and mine.name in capsys.readouterr().err
    assert mine.read_text() == "mine" and not (tmp_path / copies[0].name).exists()
