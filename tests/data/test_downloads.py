"""Downloads through the real Hub client, from a fake Hub server on the loopback interface."""

import hashlib
import json
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from helpers import write_pairs
from huggingface_hub import constants

from lowlight.data import downloads
from lowlight.data.layouts import find_pairs
from lowlight.data.specs import DATASETS, ExpectedContent
from lowlight.errors import InputError

HUB_DATASETS = [name for name, spec in DATASETS.items() if spec.download]
MANUAL_DATASETS = [name for name, spec in DATASETS.items() if spec.manual_source and not spec.download]


class FakeHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        hub = self.server
        hashes = {name: hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest() for name, data in hub.files.items()}
        name = path.partition(f"/resolve/{hub.revision}/")[2]
        if name in hub.files:
            body = hub.files[name][::-1] if hub.is_corrupt else hub.files[name]
        elif f"/tree/{hub.revision}" in path:
            entries = [
                {"type": "file", "path": filename, "size": len(hub.files[filename]), "oid": oid}
                for filename, oid in hashes.items()
            ]
            body = json.dumps(entries).encode()
        elif path.endswith(f"/revision/{hub.revision}"):
            body = json.dumps(
                {"id": "a/b", "sha": hub.revision, "siblings": [{"rfilename": filename} for filename in hashes]}
            ).encode()
        else:
            return self.send_error(404)
        self.send_response(200)
        for header in {
            "Content-Length": len(body),
            "X-Repo-Commit": hub.revision,
            "ETag": hashes.get(name, ""),
        }.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(params=HUB_DATASETS)
def hub(request, tmp_path, monkeypatch):
    download = DATASETS[request.param].download
    tree = tmp_path / "tree"
    write_pairs(tree / "Train/Input", tree / "Train/GT", 3)
    write_pairs(tree / "Test/Input", tree / "Test/GT", 2, first=3)
    files = {file.relative_to(tree).as_posix(): file.read_bytes() for file in tree.rglob("*.png")}
    if download.archive:
        shutil.make_archive(tmp_path / "all", "zip", tmp_path, "tree")
        files = {download.archive: (tmp_path / "all.zip").read_bytes()}
        download = replace(download, sha256=hashlib.sha256(files[download.archive]).hexdigest())
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHubHandler) as server:
        server.name = request.param
        server.files = files
        server.revision = download.revision
        server.is_corrupt = False
        spec = replace(DATASETS[request.param], download=download, expected_content=ExpectedContent((3, 2)))
        monkeypatch.setitem(DATASETS, request.param, spec)
        for name in "HUGGINGFACE_CO_URL_TEMPLATE", "ENDPOINT":
            local_url = getattr(constants, name).replace(constants.ENDPOINT, f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setattr(constants, name, local_url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_download_is_unpacked_and_not_repeated(hub, tmp_path):
    downloads.ensure_dataset(hub.name, tmp_path / "data")
    hub.files = {}
    downloads.ensure_dataset(hub.name, tmp_path / "data")
    assert [pair.split for pair in find_pairs(hub.name, tmp_path / "data")] == ["train"] * 3 + ["test"] * 2


def test_corrupt_download_creates_no_directory(hub, tmp_path):
    hub.is_corrupt = True
    with pytest.raises(InputError, match=r"SHA-256|checksum"):
        downloads.ensure_dataset(hub.name, tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_download_error_names_source_and_destination(hub, tmp_path):
    hub.revision = "another"
    with pytest.raises(InputError, match=f"Get it from https://huggingface.co/datasets/.* unpack it in {tmp_path}"):
        downloads.ensure_dataset(hub.name, tmp_path / "data")


@pytest.mark.parametrize("name", MANUAL_DATASETS)
def test_manual_download_error_names_source_and_destination(name, tmp_path):
    with pytest.raises(InputError, match=f"Retinexformer.* unpack it in {tmp_path}"):
        downloads.ensure_dataset(name, tmp_path / "data")
