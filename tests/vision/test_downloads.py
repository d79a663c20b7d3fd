"""Downloads, from a server on the loopback address."""

import gzip
import hashlib
import http.server
import io
import shutil
import tarfile
import threading
import zipfile

import pytest

from tests.vision import files
from tinyreg.vision import datasets
from tinyreg.vision.datasets.utils import download_url, extract_archive


@pytest.fixture
def server(monkeypatch):
    """Serves `content` by path, and lists the paths that were `asked` for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            if self.path not in served.content:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", len(served.content[self.path]) + served.withheld)
            self.end_headers()
            self.wfile.write(served.content[self.path])

    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.content, served.asked, served.withheld = {}, [], 0
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def md5(content):
    return hashlib.md5(content).hexdigest()


def tar_of(members):
    """Text is the target of a link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_mnist_fetches_only_missing_files_from_the_first_good_mirror(server, tmp_path, monkeypatch):
    packed = {f"{name}.gz": gzip.compress(x) for name, x in files.mnist_files().items()}
    mirrors = [f"{server.url}/{name}/" for name in ("gone", "bad", "good")]
    monkeypatch.setattr(datasets.MNIST, "mirrors", mirrors)
    monkeypatch.setattr(datasets.MNIST, "resources", [(k, md5(v)) for k, v in packed.items()])
    server.content.update({f"/bad/{name}": x[:-1] for name, x in packed.items()})
    with pytest.raises(RuntimeError, match="(?s)Error downloading train-images.*404.*MD5"):
        datasets.MNIST(tmp_path, download=True)
    assert not list((raw := tmp_path / "MNIST/raw").iterdir())

    server.content.update({f"/good/{name}": x for name, x in packed.items()})
    assert len(datasets.MNIST(tmp_path, download=True)) == 10
    server.asked.clear()
    for name in ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", "t10k-labels-idx1-ubyte.gz"):
        (raw / name).unlink()
    assert len(datasets.MNIST(tmp_path, train=False, download=True)) == 2
    assert {path.split("/")[-1] for path in server.asked} == {"t10k-labels-idx1-ubyte.gz"}


def test_cifar_is_fetched_once(server, tmp_path, monkeypatch):
    server.content["/cifar"] = archive = tar_of(files.cifar_files())
    monkeypatch.setattr(datasets.CIFAR10, "url", f"{server.url}/cifar")
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", md5(archive))
    assert len(datasets.CIFAR10(tmp_path, download=True)) == 10
    (tmp_path / "cifar-10-python.tar.gz").unlink()
    assert len(datasets.CIFAR10(tmp_path, download=True)) == 10 and server.asked == ["/cifar"]


def test_emnist_unpacks_the_files_inside_its_archive(server, tmp_path, monkeypatch):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        for name, x in files.mnist_files("emnist-letters-train", "emnist-letters-test").items():
            zipped.writestr(f"gzip/{name}.gz", gzip.compress(x))
    server.content["/gzip.zip"] = buffer.getvalue()
    monkeypatch.setattr(datasets.EMNIST, "url", f"{server.url}/gzip.zip")
    monkeypatch.setattr(datasets.EMNIST, "md5", md5(buffer.getvalue()))
    assert datasets.EMNIST(tmp_path, "letters", download=True).classes[1] == "a"
    assert len(datasets.EMNIST(tmp_path, "letters", train=False)) == 2


def test_a_broken_connection_leaves_nothing(server, tmp_path):
    server.content["/file"], server.withheld = b"half", 4
    with pytest.raises(RuntimeError, match="4 bytes did not arrive"):
        download_url(f"{server.url}/file", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["above", "absolute", "link"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, kind):
    name = {"above": "../../out", "absolute": str(tmp_path / "out"), "link": "out"}[kind]
    archive = tmp_path / "archive.tar.gz"
    archive.write_bytes(tar_of({"fine": b"1", name: ".." if kind == "link" else b"2"}))
    with pytest.raises(RuntimeError, match="no plain file inside"):
        extract_archive(archive, tmp_path / "data")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["archive.tar.gz", "data"]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_empty_class_folder_is_unpacked(tmp_path, kind):
    files.write_pets(tmp_path / "pets")
    (tmp_path / "pets/bee").mkdir()
    archive = shutil.make_archive(str(tmp_path / "archive"), kind, tmp_path / "pets")
    folder = extract_archive(archive, tmp_path / "out")
    assert datasets.ImageFolder(folder, allow_empty=True).targets == [0, 2, 2]
