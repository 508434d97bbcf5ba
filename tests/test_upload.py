"""The widget's uploads, and a real Jupyter server as `./run lab` starts it."""

import asyncio
import json
import os
import subprocess
import time
from io import BytesIO
from types import SimpleNamespace
from uuid import uuid4

import httpx
import numpy as np
import pytest
from built_checkout import built_run
from PIL import Image

from octobert.widget import _chosen_photograph

protocol = pytest.importorskip("jupyter_server.services.kernels.connection.base")
WIDGET = """
from octobert.widget import try_it
widget = try_it()
print(widget.children[0].children[0].model_id)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its address on the loopback interface, and its token."""
    tmp_path = tmp_path_factory.mktemp("jupyter")
    command = [built_run(tmp_path / "checkout"), "lab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0"]
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path) for kind in ("RUNTIME", "CONFIG", "DATA")}
    with subprocess.Popen(command, env=os.environ | folders, stderr=subprocess.DEVNULL) as process:
        try:
            while not (files := [p for p in tmp_path.glob("jpserver-*.json") if p.stat().st_size]):
                assert process.poll() is None
                time.sleep(0.2)
            info = json.loads(files[0].read_text())
            yield f"127.0.0.1:{info['port']}", info["token"]
        finally:
            process.terminate()


def message(kind, content, buffers=()):
    header = {
        "msg_id": uuid4().hex,
        "msg_type": kind,
        "session": "s",
        "username": "",
        "version": "5.3",
    }
    parts = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
    return protocol.serialize_binary_message(parts | {"channel": "shell", "buffers": list(buffers)})


async def upload(url, photograph):
    from tornado.websocket import websocket_connect

    socket = await websocket_connect(url)

    async def until(wanted):
        while True:
            reply = await socket.read_message()
            assert reply is not None, "the server hung up"
            if isinstance(reply, str) and wanted(own := json.loads(reply)):
                return own["content"]

    await socket.write_message(message("execute_request", {"code": WIDGET, "silent": False}), True)
    printed = await until(
        lambda own: own["content"].get("name") == "stdout" or "ename" in own["content"]
    )
    file = {"name": "phone.png", "type": "image/png", "size": len(photograph), "last_modified": 0}
    data = {
        "method": "update",
        "state": {"value": [file]},
        "buffer_paths": [["value", 0, "content"]],
    }
    content = {"comm_id": printed["text"].strip(), "data": data}
    await socket.write_message(message("comm_msg", content, [photograph]), True)
    answer = await until(lambda own: "This is about" in json.dumps(own["content"]))
    socket.close()
    return answer["data"]["state"]["value"]


def test_a_photograph_of_13_mb_is_answered(server):
    address, token = server
    noise = np.random.default_rng(0).integers(256, size=(1900, 2400, 3), dtype=np.uint8)
    Image.fromarray(noise).save(png := BytesIO(), "png", compress_level=0)
    assert png.tell() > 13e6
    with httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=120) as client:
        kernel = client.post(f"http://{address}/api/kernels?token={token}").json()["id"]
    url = f"ws://{address}/api/kernels/{kernel}/channels?token={token}"
    said = asyncio.run(asyncio.wait_for(upload(url, png.getvalue()), 240))
    assert said.startswith("This is about phone.png.")


def test_lab_is_set_to_open_the_docs_rendered(server):
    address, token = server
    url = f"http://{address}/lab/api/settings/@jupyterlab/docmanager-extension:plugin?token={token}"
    with httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=120) as client:
        settings = client.get(url).json()["schema"]["properties"]
    assert settings["defaultViewers"]["default"] == {"markdown": "Markdown Preview"}


def test_an_upload_is_read_as_ipywidgets_7_gives_it():
    upload = SimpleNamespace(value={"a.png": {"metadata": {"name": "a.png"}, "content": b"PNG"}})
    assert _chosen_photograph(upload) == ("a.png", b"PNG")
