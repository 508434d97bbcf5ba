"""Loading a released model with an empty cache, from a mock hub on this machine."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers as hf
from huggingface_hub import constants

from octobert import InputError
from octobert.baselines.released import ask_released
from octobert.core.storage import ROOT
from octobert.data import Caption, Cloze, Picture

PICTURE = Picture("cat", ROOT / "params/photographs/chelsea.jpg", 400, 266, "test")
EXAMPLES = [Cloze(Caption(PICTURE, "a cat sits", ()), 2, 5, ((0, 0, 1, 1),))]
COMMIT = "0" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves one folder as the repository `tiny/open`, and refuses `tiny/gated`."""

    def do_GET(self):
        path, folder = self.path.partition("?")[0], self.server.folder
        file = folder / path.rpartition("/")[2]
        if "tiny/gated" in path:
            self.reply(401, headers={"X-Error-Code": "GatedRepo"})
        elif "tiny/open" not in path:
            self.reply(404, headers={"X-Error-Code": "RepoNotFound"})
        elif "/resolve/" in path and file.is_file():
            self.reply(200, file.read_bytes())
        elif path.startswith("/api/") and path.endswith(("/tree/main", f"/tree/{COMMIT}")):
            files = [
                {"type": "file", "path": p.name, "size": 1, "oid": "0"} for p in folder.iterdir()
            ]
            self.reply(200, json.dumps(files).encode())
        elif path.startswith("/api/") and "/tree/" not in path:
            self.reply(200, json.dumps({"id": "tiny/open", "sha": COMMIT}).encode())
        else:
            self.reply(404, headers={"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def reply(self, status, content=b"", headers=None):
        self.send_response(status)
        common = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": COMMIT}
        for name, value in (common | {"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def folder(tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "dog", "sits"]
    tokenizer = hf.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    config = hf.BertConfig(
        vocab_size=len(tokens), hidden_size=12, num_hidden_layers=1, intermediate_size=12
    )
    torch.manual_seed(0)
    hf.BertForMaskedLM(config).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def ask(folder, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, url = folder, f"http://127.0.0.1:{server.server_port}"
        files = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("huggingface_hub.utils._http._GLOBAL_CLIENT", None)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        cache, cpu = tmp_path / "answers", torch.device("cpu")
        yield lambda name: ask_released(str(name), "producer", EXAMPLES, cache, cpu)
        server.shutdown()


def test_with_an_empty_cache_a_model_gets_its_real_tokenizer(ask, folder):
    (answer,) = ask("tiny/open")
    (expected,) = hf.pipeline("fill-mask", str(folder))("a [MASK] sits", targets=["cat"])
    assert answer.log_prob == pytest.approx(torch.tensor(expected["score"]).log().item(), abs=1e-5)


def test_answers_that_other_code_stored_are_not_reused(ask, folder, tmp_path, monkeypatch):
    with monkeypatch.context() as faulty:
        faulty.setattr("octobert.baselines.released.package_code", lambda *_: {"hub.py": "old"})
        faulty.setattr("octobert.baselines.released.word_outcome", lambda *_: (99, -99.0))
        assert ask(folder)[0].rank == 99
    assert ask(folder)[0].rank < 10


def test_each_kind_of_failure_gets_its_own_advice(ask, folder, tmp_path):
    (tmp_path / "nothing").mkdir()
    (folder / "tokenizer.json").unlink()
    for name, advice in {
        "tiny/gated": "gated repository.*hf auth login",
        "tiny/misspelt": "Check the name",
        tmp_path / "absent": "neither a folder nor",
        tmp_path / "nothing": "does not hold a complete model",
        folder: "the files of its tokenizer are missing",
    }.items():
        with pytest.raises(InputError, match=advice):
            ask(name)
