"""Downloads and archives. A file gets its name only when it is complete."""

import gzip
import hashlib
import http.client
import os
import shutil
import sys
import tarfile
import tempfile
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tinyreg.vision._missing import submodule_or_missing

__getattr__ = submodule_or_missing(__name__)

TIMEOUT = 60  # seconds for which a server may be silent
_FOLDER = object()


def check_integrity(fpath: Any, md5: str | None = None) -> bool:
    """Whether a file exists and, if `md5` is given, has that checksum."""
    if md5 is None or not os.path.isfile(fpath):
        return os.path.isfile(fpath)
    with open(fpath, "rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
    return digest.hexdigest() == md5


def download_url(url: str, root: Any, filename: Any = None, md5: str | None = None) -> None:
    """Fetch a file into the folder `root`, unless it is there and has the checksum `md5`."""
    path = Path(root).expanduser() / (filename or _file_name(url))
    if check_integrity(path, md5):
        return
    print(f"Downloading {url}", file=sys.stderr)
    with _drafts_in(path.parent) as drafts:
        draft = Path(drafts, path.name)
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT) as reply, draft.open("wb") as stream:
                shutil.copyfileobj(reply, stream)
                if getattr(reply, "length", None):
                    raise ConnectionError(f"the last {reply.length} bytes did not arrive")
        except (OSError, http.client.HTTPException) as error:
            raise RuntimeError(f"cannot download {url}: {error}") from error
        if not check_integrity(draft, md5):
            raise RuntimeError(f"{url} is corrupted: its MD5 checksum is not {md5}")
        draft.replace(path)


def extract_archive(from_path: Any, to_path: Any = None, remove_finished: bool = False) -> Any:
    """Unpack a zip, tar or gzip file into a folder, which by default is its own.

    An archive that holds a link, a device or a path out of that folder is refused whole.
    """
    archive = Path(from_path).expanduser()
    folder = archive.parent if to_path is None else Path(to_path).expanduser()
    with _drafts_in(folder) as temporary:
        drafts = Path(temporary).resolve()
        for name, content in _members(archive):
            if content is None or not (draft := (drafts / name).resolve()).is_relative_to(drafts):
                raise RuntimeError(f"{archive} holds {name!r}, which is no plain file inside it")
            if content is _FOLDER:  # kept even if empty: without it, later classes would shift
                draft.mkdir(parents=True, exist_ok=True)
                continue
            draft.parent.mkdir(parents=True, exist_ok=True)
            with content, draft.open("wb") as stream:
                shutil.copyfileobj(content, stream)
        for draft in sorted(drafts.rglob("*")):
            if draft.is_dir():
                (folder / draft.relative_to(drafts)).mkdir(exist_ok=True)
            else:
                draft.replace(folder / draft.relative_to(drafts))
    if remove_finished:
        archive.unlink()
    return str(folder)


def download_and_extract_archive(
    url: str,
    download_root: Any,
    extract_root: Any = None,
    filename: Any = None,
    md5: str | None = None,
    remove_finished: bool = False,
) -> None:
    """`download_url`, then `extract_archive`."""
    filename = filename or _file_name(url)
    download_url(url, download_root, filename, md5)
    extract_archive(Path(download_root, filename), extract_root or download_root, remove_finished)


def _file_name(url: str) -> str:
    return os.path.basename(urllib.parse.urlparse(url).path)


def _drafts_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """A temporary folder on the same file system, so that moving a file out of it is one step."""
    folder.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix=".tinyreg-", dir=folder)


def _members(archive: Path) -> Iterator[tuple[str, Any]]:
    """Each member's name and its stream: `_FOLDER` for a folder, None for a link or a device."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, _FOLDER if entry.is_dir() else zipped.open(entry)
    elif archive.suffix == ".gz" and not archive.name.endswith(".tar.gz"):
        with gzip.open(archive) as stream:
            yield archive.stem, stream
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                content = tar.extractfile(member) if member.isfile() else None
                yield member.name, _FOLDER if member.isdir() else content
