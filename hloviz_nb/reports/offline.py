"""Removes from a page everything that would make a network request."""

from __future__ import annotations

from collections.abc import Callable

from bs4 import BeautifulSoup, Tag

# Blocks the requests that markup does not show, such as those of scripts in other libraries'
# outputs.
CONTENT_SECURITY_POLICY = (
    "default-src data: blob:; style-src 'unsafe-inline' data:; "
    "script-src 'unsafe-inline' 'unsafe-eval' data: blob:"
)

_ADDRESS_OF = {
    "audio": "src",
    "embed": "src",
    "iframe": "src",
    "img": "src",
    "link": "href",
    "object": "data",
    "script": "src",
    "source": "src",
    "video": "src",
}


def without_requests(page: str, warn: Callable[[str], None]) -> str:
    """Replaces remote media and frames with links, and removes remote scripts and style sheets."""
    soup = BeautifulSoup(page, "html.parser")
    for element in soup.find_all(list(_ADDRESS_OF)):
        assert isinstance(element, Tag)
        address = str(element.get(_ADDRESS_OF[element.name], "")).strip()
        if not address or address.startswith(("data:", "about:")):
            continue
        if element.name in ("script", "link"):
            element.extract()
            continue
        link = soup.new_tag("a")
        if address.startswith(("https://", "http://")):
            link["href"] = address
        else:
            warn(f"The report lacks the file {address[:200]}, and shows only its name.")
        link.string = f"[{element.name}: {address}]"
        element.replace_with(link)
    return str(soup)
