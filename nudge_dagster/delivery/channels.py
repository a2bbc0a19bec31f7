"""Where alerts go: a file, or a webhook."""

import csv
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from nudge_core.errors import DeliveryError
from nudge_dagster.delivery.settings import DeliverySettings
from nudge_dagster.storage.files import write_atomically

Record = dict[str, Any]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; the apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def as_json(record: Record) -> str:
    return json.dumps(record, default=str, ensure_ascii=False)


def write_export(path: Path, records: list[Record], columns: list[str]) -> None:
    text = io.StringIO()
    if path.suffix == ".csv":
        writer = csv.writer(text)
        writer.writerow(columns)
        writer.writerows([spreadsheet_text(record[column]) for column in columns] for record in records)
    else:
        text.writelines(as_json(record) + "\n" for record in records)
    write_atomically(path, text.getvalue().encode())


def read_export(path: Path) -> list[Record]:
    with path.open(encoding="utf-8", newline="" if path.suffix == ".csv" else "\n") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


class Post(Protocol):
    def __call__(self, record: Record) -> None: ...


@contextmanager
def open_webhook(settings: DeliverySettings) -> Iterator[Post]:
    """Post one alert at a time, under its id as the idempotency key, so that a retry can't become a second message."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    assert settings.webhook is not None
    url, headers = settings.webhook, {"Content-Type": "application/json; charset=utf-8"}
    if settings.token_variable:
        if settings.token_variable not in os.environ:
            raise DeliveryError(f"delivery.token_variable names {settings.token_variable}, which isn't set.")
        headers["Authorization"] = f"Bearer {os.environ[settings.token_variable]}"
    retry = Retry(
        settings.retries,
        allowed_methods=["POST"],
        status_forcelist=[408, 429, 500, 502, 503, 504],
        backoff_factor=0.25,
        backoff_max=10,
        retry_after_max=30,
        raise_on_status=False,
    )

    def post(record: Record) -> None:
        try:
            response = session.post(
                url,
                as_json(record).encode(),
                headers={**headers, "Idempotency-Key": record["alert_id"]},
                timeout=settings.timeout_seconds,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            # Its text has the URL, which may hold a secret.
            raise DeliveryError(f"The webhook didn't answer ({type(error).__name__}).") from None
        if not 200 <= response.status_code < 300:
            raise DeliveryError(f"The webhook answered {response.status_code}.")

    with requests.Session() as session:
        session.mount(url.partition("//")[0] + "//", HTTPAdapter(max_retries=retry))
        yield post
