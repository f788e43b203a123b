"""From an image's address, as a browser or Label Studio gives it, to a path."""

import re
from urllib.parse import parse_qs, unquote

# A bucket may stand for a folder, but the host of a site never does.
_URL = re.compile(r"(?:(?:https?|file)://[^/\\]*|[a-z][a-z0-9+.-]+:/)(?P<path>[/\\].*)", re.I)
_UPLOAD = re.compile(r"/data/upload/(?:\d+/)?(?:[0-9a-f]{8}-)?(?P<name>[^/?]+)(?:\?.*)?$")
# Eight digits that read as a date are more likely part of the name.
_UPLOADED_FILE = re.compile(r"(?:upload/\d+/|(?!20\d\d[01]\d[0-3]\d))[0-9a-f]{8}-(?P<name>[^/]+)")


def paths_in(address: str) -> list[str]:
    """The paths that it may stand for, likeliest first, with forward slashes."""
    if "/data/local-files/?" in address:
        paths = [f"/{path}" for path in parse_qs(address.partition("?")[2]).get("d", [])[:1]]
    elif url := _URL.fullmatch(address):
        # Addresses of files and buckets often go unencoded, with any ?, # or % in the name.
        paths = [unquote(re.split(r"[?#]", url["path"])[0]), url["path"]]
        if not address.lower().startswith("http"):
            paths.reverse()
    else:
        paths = [address, unquote(address)]
    return list(dict.fromkeys(path.replace("\\", "/") for path in paths))


def upload_in(address: str) -> str | None:
    """The name of a file that was uploaded to Label Studio, which drops its folder."""
    upload = _UPLOAD.search(address) or _UPLOADED_FILE.fullmatch(address)
    return unquote(upload["name"]) if upload else None


def as_uploaded(path: str) -> str:
    """What is left of a file's path after an upload."""
    return re.sub(r"[^-\w.]", "", path.rpartition("/")[2].strip().replace(" ", "_"))
