"""Posting alerts, one at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import ConnectTimeoutError, InvalidHeader, SSLError

from nudge_core.errors import DeliveryError
from nudge_dagster.delivery.exports import Record, as_json
from nudge_dagster.delivery.settings import DeliverySettings

# The receiver won't ever take this one alert, though it may take the next.
REFUSALS = (400, 404, 410, 413, 422)
PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
LONGEST_WAIT_SECONDS = 600

# It gives the status of a refusal, or None if the alert was taken.
Post = Callable[[Record], int | None]


class WebhookError(DeliveryError):
    """Posting can't go on. The receiver may have acted on the last alert without saying so."""

    def __init__(self, message: str, may_have_arrived: bool) -> None:
        super().__init__(message)
        self.may_have_arrived = may_have_arrived


class PatientRetry(Retry):
    """It waits for as long as it is asked to, or stops. It never comes back early."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        try:
            seconds = super().get_retry_after(response)
        except InvalidHeader:
            return None
        if seconds and seconds > LONGEST_WAIT_SECONDS:
            raise WebhookError(f"The webhook asks for a pause of {seconds / 60:,.0f} minutes.", may_have_arrived=True)
        return seconds


def retry_policy(settings: DeliverySettings) -> Retry:
    return PatientRetry(
        settings.retries,
        allowed_methods=["POST"],
        status_forcelist=PASSING_FAULTS,
        backoff_factor=settings.backoff_seconds,
        retry_after_max=7 * 86_400,
        raise_on_status=False,
    )


def _bearer(variable: str) -> Callable[[requests.PreparedRequest], requests.PreparedRequest]:
    """As the session's `auth`, since requests lets a .netrc entry replace a plain header."""
    token = os.environ.get(variable, "").strip()
    if not token:
        raise DeliveryError(f"delivery.token_variable names {variable}, which isn't set.")
    if not (token.isascii() and token.isprintable()):
        raise DeliveryError(f"{variable} has characters that a token can't have.")

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    return sign


@contextmanager
def open_webhook(settings: DeliverySettings) -> Iterator[Post]:
    """Each alert goes under its id as the idempotency key, so that a retry can't become a second message."""
    url = settings.webhook
    assert url is not None

    def post(record: Record) -> int | None:
        headers = {"Content-Type": "application/json; charset=utf-8", "Idempotency-Key": record["alert_id"]}
        try:
            status = session.post(
                url, as_json(record).encode(), headers=headers, timeout=settings.timeout_seconds, allow_redirects=False
            ).status_code
        except requests.RequestException as error:
            never_connected = isinstance(getattr(error.args[0], "reason", None), ConnectTimeoutError | SSLError)
            # Its text has the URL, which may hold a secret.
            raise WebhookError(f"The webhook didn't answer ({type(error).__name__}).", not never_connected) from None
        if status in REFUSALS:
            return status
        if not 200 <= status < 300:
            hint = " Check the token." if status in (401, 403) else ""
            raise WebhookError(f"The webhook answered {status}.{hint}", status >= 500 or status in (408, 409))
        return None

    with requests.Session() as session:
        session.trust_env = url.startswith("https")  # a proxy would carry plain HTTP off this machine
        session.auth = _bearer(settings.token_variable) if settings.token_variable else None
        session.mount(url.partition("//")[0] + "//", HTTPAdapter(max_retries=retry_policy(settings)))
        yield post
