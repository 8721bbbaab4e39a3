"""How often a remote store is tried, and what the user is told when a store fails or a disk is full."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import fsspec.config

from scalecat.errors import RunError, ScalecatError

ATTEMPTS, LONGEST_PAUSE = 8, 20  # pauses are random, and double up to this many seconds
PASSING = (408, 429, 500, 502, 503, 504)

_EXPIRED = ("ExpiredToken", "TokenRefreshRequired", "RequestExpired")
_INVALID = ("InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch")
_NO_CREDENTIALS = ("NoCredentialsError", "PartialCredentialsError", "CredentialRetrievalError", "ProfileNotFound")
_CLIENTS = ("botocore", "aiobotocore", "aiohttp")


class Denied(RunError):
    """The store answered, and did not allow the request."""


def storage_options(url: str) -> dict[str, object] | None:
    """What fsspec and Zarr open `url` with. The user's own retry settings for S3 come first."""
    if not url.startswith(("s3://", "s3a://")):
        return None
    retries: dict[str, object] = {"mode": os.environ.get("AWS_RETRY_MODE", "standard")}
    if "AWS_MAX_ATTEMPTS" not in os.environ:
        retries["total_max_attempts"] = ATTEMPTS
    return {"config_kwargs": {"retries": retries, **fsspec.config.conf.get("s3", {}).get("config_kwargs", {})}}


def read_only(url: str) -> ScalecatError:
    return ScalecatError(f"{url} is on a web server, which can only be read. Write to a folder or an object store.")


def _answer(error: BaseException) -> tuple[int | None, str]:
    """The HTTP status and S3's error code, where the store answered."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response.get("Error", {}).get("Code", "")
    return getattr(error, "status", None), ""


def _from_client(error: BaseException) -> bool:
    """By name, since the S3 client is an extra."""
    return type(error).__module__.partition(".")[0] in _CLIENTS


def explain(error: BaseException, url: str | None = None) -> RunError | None:
    """The error to show if a remote store is the cause. None for a missing file, and for any other error."""
    is_remote = url is not None and re.match(r"(?!file:)\w+://", url) is not None
    if isinstance(error, ScalecatError):
        return None
    if error.__cause__ is not None and _from_client(error.__cause__):  # s3fs turns these into OSError
        error = error.__cause__
    if not (_from_client(error) or is_remote and isinstance(error, PermissionError | ConnectionError | TimeoutError)):
        return None
    place, kind = url or "the remote files", type(error).__name__
    status, code = _answer(error)
    detail = code or (f"HTTP {status}" if status else kind)  # not the client's own words, which quote the URL
    if code == "NoSuchBucket":
        return RunError(f"The bucket of {place} does not exist. Correct its name or create it")
    if status in (404, 412, 416):
        return None
    if "Proxy" in kind or status == 407:
        return RunError(
            f"The proxy for {place} is out of reach or refused the request ({detail}). "
            "Check http_proxy, https_proxy and no_proxy here and on any workers"
        )
    if code in _EXPIRED or "Token" in kind:
        return RunError(f"The credentials for {place} have expired ({detail}). Renew them here and on any workers")
    if code in _INVALID or kind in _NO_CREDENTIALS:
        return RunError(f"There are no valid credentials for {place} ({detail}). Set them here and on any workers")
    if status in (401, 403) or isinstance(error, PermissionError):
        return Denied(
            f"Access to {place} was denied ({detail}). Check the name, that the credentials or the link have not "
            "expired, and their rights (a folder or a pattern needs the right to list)"
        )
    if "SSL" in kind or "Certificate" in kind:
        return RunError(f"There is no trusted connection to {place} ({detail}). Check the server's certificate")
    if status and status not in PASSING or kind in ("ParamValidationError", "InvalidUrlClientError"):
        return RunError(f"The request for {place} was refused ({detail}). Check the URL, and renew the credentials")
    return RunError(f"The store of {place} is down or out of reach ({detail}). Check its address or wait for it")


@contextmanager
def explained(url: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the failures of the store at `url` into errors after which the work is kept."""
    try:
        yield
    except Exception as error:
        if (clear := explain(error, os.fspath(url))) is None:
            raise
        try:
            raise clear from None
        finally:
            clear.__context__ = None  # the client's error holds the token, and a worker cannot pickle it


@contextmanager
def needing_space(what: str, remedy: str) -> Iterator[None]:
    """A full disk is blamed on `what`. The `remedy` is offered beside freeing some space."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(f"There is no space left for {what} ({error.strerror}). Free some, {remedy}") from None
