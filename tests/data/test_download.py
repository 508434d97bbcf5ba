"""The `download` command, against a server on this machine."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from PIL import Image

from octobert.cli import main

XML = """<annotation><size><width>200</width><height>100</height></size><object><name>1</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>100</xmax><ymax>50</ymax></bndbox></object></annotation>"""
IDS = {"train": "7", "val": "8", "test": "9"}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def photograph(colour):
    Image.new("RGB", (200, 100), colour).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def photographs(colour="red"):
    return {f"flickr30k-images/{image}.jpg": photograph(colour) for image in IDS.values()}


def annotations():
    inner = {"__MACOSX/Sentences/._7.txt": b"\xff"}
    for image in IDS.values():
        inner[f"Sentences/{image}.txt"] = "[/EN#1/people A man] sits ."
        inner[f"Annotations/{image}.xml"] = XML
    lists = {f"{split}.txt": f"{image}\n".encode() for split, image in IDS.items()}
    return lists | {"annotations.zip": zipped(inner)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == "/moved":
            self.send_response(302)
            self.send_header("Location", "/images.zip")
            self.end_headers()
            return
        if (content := server.files.get(self.path)) is None:
            self.send_error(404)
            return
        etag, start = f'"{hashlib.sha256(content).hexdigest()}"', 0
        if server.ranges and self.headers["If-Range"] == etag:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        server.requests.append((self.path, start))
        self.send_response(206 if start else 200)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : server.cut.pop(self.path, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {f"/repo/{name}": content for name, content in annotations().items()}
        server.files["/images.zip"] = zipped(photographs() | {"__MACOSX/a/7.jpg": b"\xff"})
        server.requests, server.cut, server.ranges = [], {}, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data" / "flickr"


@pytest.fixture
def download(server, folder):
    def download(annotations=f"{server.url}/repo", images=f"{server.url}/moved"):
        sources = [f"--annotations={annotations}", f"--images={images}"]
        return main(["download", str(folder), *sources, "--accept-terms", "--json"])

    return download


def holds(folder, files):
    return all((folder / name).read_bytes() == content for name, content in files.items())


def test_it_builds_the_folder_inspects_it_and_downloads_nothing_twice(
    download, server, folder, capsys
):
    assert download() == 0
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert (report["photographs"], report["captions"], report["notes"]) == (3, 3, {})
    assert "non-commercial" in printed.err and holds(folder, photographs())
    assert download() == 0 and len(server.requests) == 5


def test_nothing_happens_until_the_terms_are_accepted(server, folder, capsys):
    sources = [f"--annotations={server.url}/repo", f"--images={server.url}/images.zip"]
    assert main(["download", str(folder), *sources]) == 2
    assert main(["download", str(folder), sources[0], "--accept-terms"]) == 2
    error = capsys.readouterr().err
    assert "non-commercial" in error and "add --accept-terms" in error and "the form" in error
    assert not server.requests and not folder.exists()


@pytest.mark.parametrize(
    ("ranges", "colour", "start"), [(True, "red", 900), (False, "red", 0), (True, "blue", 0)]
)
def test_an_interrupted_transfer_resumes_unless_the_server_cannot_or_the_file_changed(
    download, server, folder, capsys, ranges, colour, start
):
    server.cut["/images.zip"], server.ranges = 900, ranges
    assert download() == 1 and "The same command resumes" in capsys.readouterr().err
    if colour != "red":
        server.files["/images.zip"] = zipped(photographs(colour))
    assert download() == 0 and holds(folder, photographs(colour))
    assert server.requests[5:] == [("/images.zip", start)]


@pytest.mark.parametrize("kind", ["folder", "zip", "tar", "url"])
def test_a_source_may_be_a_folder_or_an_archive(download, server, folder, tmp_path, kind):
    files = {f"repository/{name}": data for name, data in (photographs() | annotations()).items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    server.files["/all.zip?download=1"] = zipped(files)
    (tmp_path / "all.zip").write_bytes(zipped(files))
    with tarfile.open(tmp_path / "all.tar", "w") as tar:
        for name in files:
            tar.add(tmp_path / name, name)
    source = {
        "folder": tmp_path / "repository",
        "zip": tmp_path / "all.zip",
        "tar": tmp_path / "all.tar",
        "url": f"{server.url}/all.zip?download=1",
    }[kind]
    assert download(source, source) == 0
    assert holds(folder, photographs() | {"Annotations/9.xml": XML.encode()})


def test_no_path_or_link_in_an_archive_leads_outside_the_folder(download, folder, tmp_path, capsys):
    names = ["../../7.jpg", f"{tmp_path}/8.jpg", "..\\..\\9.jpg", "C:10.jpg"]
    with tarfile.open(archive := tmp_path / "odd.tar", "w") as tar:
        link = tarfile.TarInfo("11.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(archive)
        tar.addfile(link)
        for name in names:
            entry = tarfile.TarInfo(name)
            entry.size = len(photograph("red"))
            tar.addfile(entry, io.BytesIO(photograph("red")))
    assert download(images=archive) == 0
    outside = [p for p in tmp_path.rglob("*") if p.is_file() and folder not in p.parents]
    assert outside == [archive] and len([*folder.glob("flickr30k-images/*")]) == 3
    assert "2 links and files with unusable names" in capsys.readouterr().err


def test_a_file_that_is_already_there_is_kept_and_reported(download, folder, capsys):
    (folder / "Sentences").mkdir(parents=True)
    (folder / "Sentences/7.txt").write_text("My own caption .")
    assert download() == 0 and holds(folder, {"Sentences/7.txt": b"My own caption ."})
    assert "1 files that differ" in capsys.readouterr().err


def test_a_wrong_source_is_named(download, server, tmp_path, capsys):
    server.files["/login"] = b"<html>Please log in</html>"
    (tmp_path / "cut.zip").write_bytes(zipped(photographs())[:900])
    (tmp_path / "lists.zip").write_bytes(zipped({"train.txt": "7\n"}))
    for sources, message in [
        ({"images": f"{server.url}/absent.zip"}, "answered 404"),
        ({"images": f"{server.url}/login"}, "could not be read as a zip or tar archive"),
        ({"images": tmp_path / "cut.zip"}, "cut.zip: could not be read"),
        ({"images": tmp_path / "absent"}, "absent: is not a file"),
        ({"images": tmp_path / "lists.zip"}, "holds no photograph"),
        ({"annotations": tmp_path / "lists.zip"}, "lacks Sentences, Annotations, val.txt"),
    ]:
        assert download(**sources) == 2 and message in capsys.readouterr().err
