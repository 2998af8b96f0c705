"""Inventing the texts that machines read: URLs, paths of files, domains and slugs. No word of them is the source's."""

import mimetypes
from importlib import import_module
from typing import Literal

import pandas as pd

from tree_assets.core.seeds import stream

Locator = Literal["url", "file", "domain", "slug"]

NUMBER_PLACE = "…"  # where a phrase takes the number that tells its repeats apart, if not at its end
_EXTENSIONS = sorted(
    {name[1:] for name in mimetypes.MimeTypes().types_map[True]} | {"docx", "xlsx", "webp", "gz", "md"}
)
_EXTENSION = rf"\.((?i:{'|'.join(_EXTENSIONS)}))"
_PATTERNS: dict[Locator, str] = {
    "url": r"(https?|ftp|s3|gs|wss?)://\S+",
    "domain": r"([a-z0-9-]+\.)+(com|org|net|edu|gov|io|co|uk|de|fr|nl|info|biz|app|dev|test)",
    "file": rf"[^\s:]*[^\s:.]{_EXTENSION}|([^\s:]+ ){{1,4}}[^\s:]*[^\s:.]{_EXTENSION}|/(\S*\pL\S*)?",
    "slug": r"[a-z]{2,}(-[a-z]+)*(-[0-9]+)?",
}
_MAX_DEPTH = 4


def find_locator(distinct: pd.Series) -> Locator | None:
    """The sort that most of these distinct texts are of, if any."""
    texts = distinct[distinct != ""].head(200)
    found = next(
        (sort for sort, pattern in _PATTERNS.items() if len(texts) and texts.str.fullmatch(pattern).mean() > 0.7), None
    )
    return None if found == "slug" and texts.str.contains(r"[a-z]-[a-z]").mean() < 0.3 else found


def invent_locators(sort: Locator, distinct: pd.Series, count: int) -> list[str]:
    """Invent texts with the schemes, depths and file extensions of these. Their hosts are reserved for examples."""
    words = [word for word in import_module("faker.providers.lorem.en_US").Provider.word_list if word.islower()]
    alike = distinct[distinct.str.fullmatch(_PATTERNS[sort])] if sort != "slug" else distinct
    schemes = alike.str.extract(r"^(\w+://|/|)")[0].tolist()
    paths = alike.str.replace(r"^\w+://[^/]*|[?#].*", "", regex=True)
    extensions = paths.str.extract(f"{_EXTENSION}$")[0].fillna("").tolist()
    depths, ends = paths.str.strip("/").str.count("/").clip(0, _MAX_DEPTH).tolist(), paths.str.endswith("/").tolist()
    rng, invented = stream(0, "locators"), []
    for like, chosen in zip(
        rng.integers(len(alike), size=count), rng.choice(words, (count, 3 + _MAX_DEPTH)), strict=True
    ):
        host, first, second, *folders = chosen.tolist()
        name = f"{first}-{second}{NUMBER_PLACE}"
        if sort in ("slug", "domain"):
            invented.append(name + ".example.com" * (sort == "domain"))
        else:
            end = f".{extensions[like]}" if extensions[like] else "/" * ends[like]
            start = schemes[like] + f"{host}.example.com/" * (sort == "url")
            invented.append(start + "/".join([*folders[: depths[like]], name]) + end)
    return invented
