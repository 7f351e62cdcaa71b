"""Bring earlier downloads up to date, from the vendors that their records name."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from qtcore.storage.provenance import provenance_path
from qtcore.vendors.archive import DownloadRecord
from qtcore.vendors.news import fetch_news
from qtcore.vendors.prices import fetch_prices

_ORIGIN = re.compile(r"(.+)'s (?:(unadjusted )?(\w+) bars|news)")
_RELEASES = "_releases"


def update_downloads(source: Path, end: date) -> None:
    """Fetch up to `end` for the files of `primo fetch` in a folder, or for one such file.

    Other files are left alone. Failures are as in `fetch_prices`.
    """
    fetched: dict[tuple[Path, str, bool], dict[str, date]] = defaultdict(dict)
    for path in sorted(source.rglob("[!.]*")) if source.is_dir() else [source]:
        with suppress(OSError, ValueError):
            record = DownloadRecord.model_validate_json(provenance_path(path).read_bytes())
            releases = path.with_stem(path.stem + _RELEASES).exists()
            ticker = re.sub(r"^CRYPTO_", "CRYPTO:", path.stem)
            fetched[path.parent, record.origin, releases][ticker] = record.start
    for (folder, origin, releases), starts in fetched.items():
        if not (found := _ORIGIN.fullmatch(origin)):
            continue
        name, unadjusted, interval = found.groups()
        # A file keeps its own start if that is earlier.
        period = {"start": min(max(starts.values()), end), "end": end}
        options: dict[str, Any] = {"vendor": name.replace(" ", "").lower(), **period}
        if interval:
            fetch_prices(
                list(starts), folder, interval=interval, adjusted=not unadjusted, **options
            )
        else:
            fetch_news(list(starts), folder, press_releases=releases, **options)
