"""Download one file, with a progress bar, so that an interrupted transfer resumes."""

from pathlib import Path

import httpx
from tqdm import tqdm

from octobert.core.errors import InputError, OctobertError

TIMEOUT_SECONDS = 60


def fetch_url(url: str, path: Path) -> None:
    """Download `url` to `path`, unless that exists. The file gets its name only once complete."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    version = path.with_name(f"{path.name}.version")
    try:
        _complete(url, partial, version)
    except httpx.InvalidURL as error:
        raise InputError(f"{url}: is not a valid URL ({error})") from error
    except httpx.HTTPError as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise OctobertError(
            f"{url}: the download stopped ({reason}). The same command resumes it."
        ) from error
    partial.replace(path)
    version.unlink()


def _complete(url: str, partial: Path, version: Path) -> None:
    """Add the bytes that `partial` lacks. `version` identifies the file that they belong to."""
    done = partial.stat().st_size if partial.exists() and version.exists() else 0
    headers = {"Accept-Encoding": "identity"}  # a range counts the bytes as they are sent
    if done:
        headers["Range"] = f"bytes={done}-"
        if validator := version.read_text():  # the server sends a changed file from its start
            headers["If-Range"] = validator
    with httpx.stream(
        "GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
    ) as response:
        if done and response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.unlink()
            _complete(url, partial, version)
            return
        if response.is_client_error:
            raise InputError(
                f"{url}: the server answered {response.status_code} {response.reason_phrase}. "
                "Check the address. If it needs a login, download the file in a browser, and give "
                "its path."
            )
        response.raise_for_status()
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            done = 0
            partial.unlink(missing_ok=True)
            version.write_text(
                response.headers.get("ETag", response.headers.get("Last-Modified", ""))
            )
        remaining = response.headers.get("Content-Length")
        progress = tqdm(
            desc=response.url.path.rpartition("/")[2],
            initial=done,
            total=done + int(remaining) if remaining else None,
            unit="B",
            unit_scale=True,
        )
        with progress, partial.open("ab") as file:
            for chunk in response.iter_bytes():
                progress.update(file.write(chunk))
