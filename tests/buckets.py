"""An S3 server on loopback, and shards as img2dataset writes them.

Import both fixtures, `s3_server` and `bucket`. Processes that start during a test inherit the environment.
"""

import io
import itertools
import json
import os
import tarfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pytest
from samples import picture

SECRET = "dummy-secret-key"
_numbers = itertools.count()


def environment(endpoint):
    """With these, no client asks any other host, or reads the developer's own credentials."""
    return {
        "AWS_ACCESS_KEY_ID": "dummy-access-key",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@dataclass
class Server:
    endpoint: str = ""
    client: Any = None
    requests: list = field(default_factory=list)  # (method, path, Range header)
    refusal: Any = None  # given the method and the path, it may return a status to answer with


@contextmanager
def serving_s3():
    """moto, with a record of what it was asked. It sets the environment while it runs."""
    import boto3
    from moto.server import create_backend_app
    from werkzeug.serving import WSGIRequestHandler, make_server

    server, moto = Server(), create_backend_app("s3")

    def answer(request, respond):
        method, path = request["REQUEST_METHOD"], request["PATH_INFO"]
        server.requests.append((method, path, request.get("HTTP_RANGE")))
        if status := server.refusal and server.refusal(method, path):
            respond(f"{status} Refused", [("Content-Length", "0")])
            return []
        return moto(request, respond)

    class Quiet(WSGIRequestHandler):
        def log(self, *_):
            pass

    listener = make_server("127.0.0.1", 0, answer, threaded=True, request_handler=Quiet)
    threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
    server.endpoint = f"http://127.0.0.1:{listener.server_port}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in environment(server.endpoint).items():
            patch.setenv(name, value)
        server.client = boto3.Session().client("s3", endpoint_url=server.endpoint)
        try:
            yield server
        finally:
            listener.shutdown()
            listener.server_close()


class Bucket:
    def __init__(self, server):
        self.server, self.name = server, f"bucket-{next(_numbers)}"
        self.url = f"s3://{self.name}"
        server.client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        self.server.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"

    def upload(self, folder, prefix):
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def delete(self, *keys):
        for key in keys:
            self.server.client.delete_object(Bucket=self.name, Key=key)

    def take_reads(self):
        """The keys of the objects whose bytes were asked for since the last call, once for each request."""
        asked, self.server.requests = self.server.requests, []
        start = f"/{self.name}/"
        return sorted(path[len(start) :] for method, path, _ in asked if method == "GET" and path.startswith(start))


@pytest.fixture(scope="module")
def s3_server():
    with serving_s3() as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    """A new, empty one."""
    s3_server.refusal = None
    return Bucket(s3_server)


def jpeg(seed, size=(48, 40)):
    picture(seed, size).save(out := io.BytesIO(), "JPEG", quality=90)
    return out.getvalue()


def write_tar(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 1700000000.5  # the fraction brings a PAX header
            archive.addfile(member, io.BytesIO(content))
    return path


def write_shard(folder, number, seeds):
    """`00000.tar` with KEY.jpg, KEY.json and KEY.txt for each seed, and its `.parquet` and `_stats.json`."""
    import pyarrow
    import pyarrow.parquet

    files, rows = {}, []
    for seed in seeds:
        key, caption = f"{number:05}{seed:04}", f"pattern {seed}"
        row = {"caption": caption, "url": f"https://pictures.invalid/{seed}.jpg", "key": key, "status": "success"}
        rows.append(row | {"error_message": None, "width": 48, "height": 40, "exif": "{}", "similarity": seed / 100})
        files[f"{key}.jpg"], files[f"{key}.json"] = jpeg(seed), json.dumps(rows[-1], indent=4).encode()
        files[f"{key}.txt"] = caption.encode()
    shard = write_tar(folder / f"{number:05}.tar", files)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), shard.with_suffix(".parquet"))
    (folder / f"{number:05}_stats.json").write_text(json.dumps({"count": len(rows), "successes": len(rows)}))
    return shard
