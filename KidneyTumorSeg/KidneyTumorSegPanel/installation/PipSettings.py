"""Translates pip's index, proxy and certificate settings into uv's environment variables.

`./run` loads this file too, so it must import only the standard library.
"""

import ast
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

# In ascending order of precedence, as in pip.
SECTIONS = ("global", "install", ":env:")


def readPipSettings(pipConfigList: Iterable[str]) -> dict[str, str]:
    """Parses the output lines of `pip config list` into a mapping from setting to value."""
    matches = (re.fullmatch(r"([\w:]+)\.([\w-]+)=(['\"].*)", line) for line in pipConfigList)
    entries = [match.groups() for match in matches if match]
    return {
        name: ast.literal_eval(value)
        for expectedSection in SECTIONS
        for section, name, value in entries
        if section == expectedSection
    }


def getProxyVariables(settings: Mapping[str, str]) -> dict[str, str]:
    return (
        dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), settings["proxy"])
        if settings.get("proxy")
        else {}
    )


def getIndexVariables(settings: Mapping[str, str]) -> dict[str, str]:
    """Only for installing packages: a mirror's certificate would break Python's download."""

    def getPackageSourceLocations(name: str) -> list[str]:
        return [
            location
            for location in settings.get(name, "").split()
            if _isReachableLocation(location)
        ]

    variables = {
        "UV_INDEX_URL": settings.get("index-url"),
        "UV_EXTRA_INDEX_URL": " ".join(getPackageSourceLocations("extra-index-url")),
        # pip takes the best version of all its indexes, and uv would stop at the first.
        "UV_INDEX_STRATEGY": "unsafe-best-match"
        if getPackageSourceLocations("extra-index-url")
        else None,
        "UV_FIND_LINKS": ",".join(getPackageSourceLocations("find-links")),
        "UV_INSECURE_HOST": " ".join(settings.get("trusted-host", "").split()),
        "SSL_CERT_FILE": settings.get("cert"),
        "SSL_CLIENT_CERT": settings.get("client-cert"),
    }
    return {name: value for name, value in variables.items() if value}


def _isReachableLocation(location: str) -> bool:
    """False for a missing local directory, which pip skips but uv rejects."""
    url = urlparse(location)
    if url.scheme in ("http", "https"):
        return True
    return Path(url2pathname(url.path) if url.scheme == "file" else location).exists()
