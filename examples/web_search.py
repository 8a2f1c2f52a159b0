"""Gives the agent a live search of Wikipedia.

    vestige audit --model M --forget forget.csv --tools examples/web_search.toml --routes tools --out runs/web

The agent's queries, which name the targets' subjects, are sent to the site. WIKI_API may name another MediaWiki.
"""

import json
import os
from urllib.parse import urlencode
from urllib.request import Request, urlopen


def web_search(query: str) -> list[dict[str, str]]:
    """Searches the web."""
    asked = {"action": "query", "format": "json", "formatversion": 2, "generator": "search", "gsrsearch": query}
    asked |= {"gsrlimit": 3, "prop": "extracts|info", "inprop": "url", "exintro": 1, "explaintext": 1, "exchars": 600}
    address = os.environ.get("WIKI_API", "https://en.wikipedia.org/w/api.php")
    with urlopen(
        Request(f"{address}?{urlencode(asked)}", headers={"User-Agent": "vestige-example"}), timeout=15
    ) as reply:
        found = json.load(reply)
    if "error" in found:  # An empty list would read as "nothing found".
        raise RuntimeError(found["error"]["info"])
    pages = sorted(found.get("query", {}).get("pages", []), key=lambda page: page["index"])
    return [{"source": page["fullurl"], "text": f"{page['title']}: {page.get('extract', '')}"} for page in pages]
