"""The book and the notebooks for a class, wherever they are copied."""

import os
import re
import shutil
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest
from lxml import html
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from selenium import webdriver
from selenium.common import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from octobert.cli import main
from octobert.core.storage import ROOT
from octobert.pipeline.notebooks import find_notebooks, on_request, place_in_book
from octobert.report import plain
from octobert.report.book import write_report
from octobert.report.links import write_linked

SHOWN = pd.DataFrame(
    {
        "Model": ["=1+1", "a, b"],
        "Code": ["007", ""],
        "n": ["1,200", "3"],
        "HR@1": ["43.6 [38.9, 48.3]", "−1.5"],
        "Kept": ["45%", "–"],
    }
)
DOWNLOADED = """Model,Code,n,HR@1,HR@1 low,HR@1 high,Kept
'=1+1,007,1200,43.6,38.9,48.3,0.45
"a, b",,3,-1.5,,,–
"""
TYPED = "<b>{doc}`x` $y$ [z](javascript:1)"
PROSE = r"""# Mine

We transfer `GOVA` to GOVA, a cloze test. GOVA has cloze tests, grounding losses and $\|x\|$.
See [the variants](../params/variants.yml)."""
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
BACKGROUND_OF = """
for (let tag = arguments[0]; ; tag = tag.parentElement) {
  const colour = getComputedStyle(tag).backgroundColor;
  if (colour != "rgba(0, 0, 0, 0)") return colour;
}"""
LONG_CODE = "\n".join(f"step_{number} = {number}" for number in range(40))


def cell_showing(data, source="x", tags=(), **metadata):
    output = new_output("display_data", data, metadata=metadata)
    return new_code_cell(source, outputs=[output], metadata={"tags": list(tags)})


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """The committed notebooks and one of users' text, built and then moved."""
    work = tmp_path_factory.mktemp("book")
    shutil.copytree(ROOT / "figures/flickr-cpu", figures := work / "run/figures")
    (figures / "private").mkdir()
    for name in ("a <b> #1.csv", "private/photograph.png"):
        (figures / name).touch()
    table, figure = {"text/html": SHOWN.to_html(index=False)}, {"image/png": PIXEL}
    cells = [
        new_markdown_cell(PROSE),
        cell_showing(table, LONG_CODE),
        cell_showing(figure, "hidden", ["hide-input"], **{"image/png": {"alt": 'A "dot" <b>'}}),
        cell_showing({"text/markdown": plain(TYPED)}, tags=["answer"]),
        cell_showing({"text/markdown": "Set `profile`."}),
    ]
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
        not_found_by_myst = page.xpath("//article//*[contains(@class, 'xref myst')]//text()")
        dead += [(name, text) for text in not_found_by_myst]
        for url in map(urlsplit, {*page.xpath("//article//@href | //nav//@href | //@src")}):
            file = (folder / name).parent / (unquote(url.path) or name.split("/")[-1])
            inside = file.is_file() and file.resolve().is_relative_to(folder.resolve())
            if not (url.scheme or inside and url.fragment in ids.get(file.resolve(), [""])):
                dead.append((name, url.geturl()))
    assert not dead and not (folder / "figures" / "private").exists()


def test_no_link_opens_a_raw_file(book):
    pages, _ = book
    for name, page in pages.items():
        for url in map(urlsplit, page.xpath("//article//a[not(@download)]/@href")):
            assert url.scheme or not url.path or url.path.endswith(".html"), name
    assert "without-g:" in pages["docs/files/params/variants.yml.page.html"].text_content()


def test_the_contents_are_in_sections_and_the_chapters_in_order(book):
    pages, _ = book
    contents = {
        section.xpath("string(p)"): section.xpath("ul/li/a/@href")
        for section in pages["index.html"].find_class("toctree-wrapper")
    }
    assert [*contents] == ["Chapters", "Tutorials", "Extensions", "How-to pages", "Manual"]
    assert [int(name[:2]) for name in contents["Chapters"]] == [*range(11), 99]
    assert "tutorials/from_scratch.html" in contents["Tutorials"]
    assert all(name.startswith("docs/howto-") for name in contents["How-to pages"])


def test_each_answer_leads_to_its_chapter_which_opens_with_it(book):
    pages, _ = book
    front = pages["index.html"]
    found = front.xpath("//h3/a[contains(@class, 'reference')]/@href")
    executed = [place_in_book(path) for path in find_notebooks() if not on_request(path)]
    assert {*found} == {name.replace(".ipynb", ".html") for name in [*executed, "99_mine.ipynb"]}
    for name in found:
        (box,) = pages[name].xpath("//h1/following-sibling::div[@class='answer']")
        assert box.xpath("string(.//p)") in front.text_content(), name
        assert "About <b>" in box.getnext().text_content()
    for name in ("index.html", "10_claims.html"):
        assert "even if this run used another profile" in pages[name].text_content()
    assert "did not execute" in pages["tutorials/from_scratch.html"].text_content()


def test_only_the_first_use_of_a_term_is_linked_and_only_in_prose(book):
    pages, _ = book
    links = {link.text: link.get("href") for link in pages["99_mine.html"].find_class("term")}
    assert links == {
        "GOVA": "docs/glossary.html#term-GOVA",
        "cloze test": "docs/glossary.html#term-cloze-test",
        "grounding losses": "docs/glossary.html#term-Grounding-losses",
    }
    assert len(pages["99_mine.html"].find_class("term")) == 3
    assert not pages["docs/glossary.html"].xpath("//article//li")  # each item became an entry


def test_a_cell_is_collapsed_for_its_tag_and_a_figure_keeps_its_alt_text(book):
    page = book[0]["99_mine.html"]
    assert [code.text_content() for code in page.xpath("//details//pre")] == ["hidden\n"]
    assert page.xpath("//article//img/@alt") == ['A "dot" <b>']


def test_equations_are_typeset_and_users_text_stays_text(book):
    pages, _ = book
    assert sum(len(page.xpath("//math[@display='block']")) for page in pages.values()) > 10
    for name in ("index.html", "99_mine.html", "files.html"):
        assert not pages[name].xpath("//article//b | //article//mi[text()='y']"), name
    assert pages["99_mine.html"].xpath("string(//math)") == "||x||"
    assert TYPED in pages["index.html"].text_content()


def test_a_table_downloads_as_it_was_saved_or_else_as_the_numbers_in_its_cells(book):
    pages, folder = book
    (shown,) = pages["99_mine.html"].xpath("//p[@class='download']/a/@href")
    assert (folder / shown).read_text(encoding="utf-8") == DOWNLOADED
    assert "figures/table_3.csv" in pages["04_baselines.html"].xpath(
        "//p[@class='download']//@href"
    )


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    offline = "--disable-background-networking --disable-component-update --disable-sync"
    for flag in f"--headless --disable-gpu --disable-quic --no-first-run {offline}".split():
        options.add_argument(flag)
    options.add_argument("--force-prefers-reduced-motion")  # or a click misses what is scrolling
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root without it
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


def open_page(browser, page, width, colours="light"):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    scheme = {"name": "prefers-color-scheme", "value": colours}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
    browser.get(page.as_uri())


def wait_for(browser, condition):
    while_moving = [ElementClickInterceptedException, StaleElementReferenceException]
    return WebDriverWait(browser, 60, 0.1, while_moving).until(lambda _: condition())


def visible(browser, selector):
    return [tag for tag in browser.find_elements(By.CSS_SELECTOR, selector) if tag.is_displayed()]


def click(browser, selector):
    def clicked():
        if targets := visible(browser, selector):
            targets[0].click()
        return targets

    wait_for(browser, clicked)


@pytest.mark.parametrize("width", [1400, 390], ids=["desktop", "phone"])
def test_a_reader_opens_the_menu_downloads_a_table_and_finds_a_term(book, browser, tmp_path, width):
    _, folder = book
    chapter, menu_button = "nav a[href='04_baselines.html']", "button.primary-toggle"
    open_page(browser, folder / "index.html", width)
    if width > 1000:  # the menu starts open, so close it first
        click(browser, menu_button)
    wait_for(browser, lambda: not visible(browser, chapter))
    click(browser, menu_button)
    click(browser, chapter)
    wait_for(browser, lambda: browser.current_url.endswith("04_baselines.html"))
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width

    saving = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    click(browser, ".download a[href$='table_3.csv']")
    wait_for(browser, (tmp_path / "table_3.csv").exists)
    assert pd.read_csv(tmp_path / "table_3.csv")["log_ppl"].dtype == float

    click(browser, "button.search-button__button")
    (field,) = wait_for(browser, lambda: visible(browser, "dialog input[type=search]"))
    field.send_keys("G-PPL\n")
    click(browser, "ul.search a")
    (entry,) = wait_for(browser, lambda: visible(browser, "dt:target ~ dd"))
    assert entry.text.startswith("Perplexity divided by IoU")


def test_on_a_dark_phone_code_is_legible_and_a_figure_enlarges(book, browser):
    open_page(browser, book[1] / "99_mine.html", 390, "dark")
    (code,) = visible(browser, ".cell_output code")
    behind = browser.execute_script(BACKGROUND_OF, code)
    assert abs(brightness(code.value_of_css_property("color")) - brightness(behind)) > 100
    assert brightness(behind) < 100

    click(browser, "article img")
    (enlarged,) = wait_for(browser, lambda: visible(browser, "dialog img"))
    assert enlarged.size["width"] > 350 and enlarged.get_attribute("alt") == 'A "dot" <b>'


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_code_that_looks_like_a_link_is_copied_unchanged(tmp_path):
    code = "`models[name](image)`, and\n\n```python\nheads[0](x)\n```"
    write_linked({"a.ipynb": new_notebook(cells=[new_markdown_cell(code)])}, tmp_path)
    assert nbformat.read(tmp_path / "a.ipynb", 4).cells[0].source == code


def test_copies_for_a_class_have_no_dead_link_and_overwrite_nothing(tmp_path, capsys):
    assert main(["notebooks", str(tmp_path / "class")]) == 0
    copies = [tmp_path / "class" / place_in_book(path) for path in find_notebooks()]
    assert {*copies} == {*tmp_path.rglob("*.ipynb")}
    for page in [*copies, *tmp_path.glob("class/docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|yml|png|csv))[#)]", page.read_text()):
            assert (page.parent / target).is_file(), (page.name, target)

    (mine := tmp_path / copies[5].name).write_text("mine")
    assert main(["notebooks", str(tmp_path)]) == 2 and mine.name in capsys.readouterr().err
    assert mine.read_text() == "mine" and not (tmp_path / copies[0].name).exists()
