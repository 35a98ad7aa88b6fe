"""Downloads, from a stand-in for the hub on this machine."""

import hashlib
import io
import json
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import PIPE, STDOUT

import pytest

from snakelm.errors import SnakelmError
from support import compute, launch, plan_of, prepare, runs_of, tiny

COMMIT = "c" * 40


def archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for split in ("train", "dev", "test"):
            bundle.writestr(f"GUE/prom/core/{split}.csv", "sequence,label\nACGT,0\nGGCC,1\n")
    return buffer.getvalue()


class Hub(BaseHTTPRequestHandler):
    """Each repository holds one archive; its name says what goes wrong."""

    content, cuts = archive(), 0

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def do_GET(self):
        digest, size = hashlib.sha256(self.content).hexdigest(), len(self.content)
        if self.path.startswith("/raw/"):
            kind = "text/html" if "page" in self.path else "text/plain"
            return self.answer(404 if "gone" in self.path else 200, b"ACGT", Content_Type=kind)
        lfs = {"oid": digest, "sha256": digest, "size": size, "pointerSize": 130}
        if "/tree/" in self.path:
            return self.answer(
                200,
                json.dumps(
                    [{"type": "file", "path": "GUE.zip", "size": size, "oid": COMMIT, "lfs": lfs}]
                ).encode(),
            )
        if self.path.startswith("/api/"):
            return self.answer(
                200,
                json.dumps(
                    {
                        "id": "a/b",
                        "sha": COMMIT,
                        "siblings": [{"rfilename": "GUE.zip", "size": size, "lfs": lfs}],
                    }
                ).encode(),
            )
        if "gated" in self.path:
            return self.answer(403, X_Error_Code="GatedRepo")
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        body = self.content[::-1] if "corrupt" in self.path else self.content[start:]
        headers = {"ETag": f'"{digest}"', "X_Repo_Commit": COMMIT, "Content_Length": len(body)}
        if "cut" in self.path and self.command == "GET" and not Hub.cuts:
            Hub.cuts, body = 1, body[:100]
        return self.answer(206 if start else 200, body, **headers)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def download(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.delenv("HF_TOKEN", raising=False)

        def fetch(name):
            plan = plan_of(
                tiny(tmp_path, "dna", dna={"data": f"hf://datasets/a/{name}", "tasks": "prom/core"})
            )
            (run,) = runs_of(plan, "download_source")
            output = launch(
                prepare(plan, run), stdout=PIPE, stderr=STDOUT, text=True
            ).communicate()[0]
            return plan, (run.folder / "result.json").exists(), output

        yield fetch
        server.shutdown()


@pytest.mark.parametrize("name", ["plain", "cut"])
def test_an_archive_arrives_whole_at_a_recorded_commit(download, name):
    plan, done, output = download(name)
    assert done, output
    assert compute(plan, *runs_of(plan, "download_source"))["commit"] == COMMIT
    assert compute(plan, *runs_of(plan, "read_task"))["classes"] == ["0", "1"]


@pytest.mark.parametrize(
    ("name", "message"), [("gated", "accept its terms"), ("corrupt", "checksum")]
)
def test_a_refused_or_wrong_file_is_not_taken(download, name, message):
    _, done, output = download(name)
    assert not done and message in output and "Traceback" not in output


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("a%20b.fa?raw=1", None),
        (f"a.fa#sha256={hashlib.sha256(b'ACGT').hexdigest()}", None),
        (f"a.fa#sha256={'0' * 64}", "has the SHA-256"),
        ("gone.fa", "404"),
        ("page.fa", "is a web page"),
    ],
)
def test_a_url_is_recorded_by_its_digest_or_refused(download, tmp_path, address, message):
    plan = plan_of(
        tiny(tmp_path, "dna", dna={"genome": f"{os.environ['HF_ENDPOINT']}/raw/{address}"})
    )
    (run,) = runs_of(plan, "download_url")
    file = runs_of(plan, "build_corpus")[0].inputs["genome"]
    if message:
        with pytest.raises(SnakelmError, match=message):
            compute(plan, run)
        assert not file.exists()
    else:
        assert compute(plan, run) == {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
        assert file.read_bytes() == b"ACGT"


def test_a_url_with_a_password_is_refused_without_showing_it(tmp_path):
    with pytest.raises(SnakelmError, match=r"dna\.genome: the URL") as refusal:
        plan_of(tiny(tmp_path, "dna", dna={"genome": "https://me:secret@localhost/a.fa"}))
    assert "secret" not in str(refusal.value)
