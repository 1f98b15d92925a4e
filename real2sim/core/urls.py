"""Addresses of cameras, without their secrets."""

import re

_SCHEME = re.compile(r"\s*[a-z][a-z0-9+]*:/+", re.IGNORECASE)  # A Path has folded the two slashes into one.
_LOGIN = re.compile(r"[^/:@]+:[^/]*@")
# Some cameras take their password in the query, or in the path as in /user=admin&password=x.
_SECRETS = re.compile(r"([?#]|(?:pass|pwd|token|key|auth|secret)[a-z]*=).*", re.IGNORECASE | re.DOTALL)


def is_url(source: str) -> bool:
    return "://" in source and _SCHEME.match(source) is not None


def has_unclear_login(url: str) -> bool:
    """With an @ behind a /, ? or #, nobody can tell where the password ends and the host begins."""
    return re.search(r"[/?#].*@", _SCHEME.sub("", url, count=1), re.DOTALL) is not None


def redacted(source: object) -> str:
    """A source as it may be shown or stored: an address loses its login and its query. Others stay as they are."""
    text = str(source)
    scheme = found[0] if (found := _SCHEME.match(text)) else ""
    if text.startswith("ros2:") or not (scheme or _LOGIN.match(text)):
        return text
    if has_unclear_login(text):
        return f"{scheme}***"
    _, at, place = text.removeprefix(scheme).rpartition("@")
    return scheme + ("***@" if at else "") + _SECRETS.sub(r"\1***", place)
