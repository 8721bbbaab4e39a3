"""Files on a web server: fsspec's file system, with retries, and for presigned URLs and servers without ranges."""

import asyncio
import os
import random
import tempfile
import uuid
from typing import IO, Any
from urllib.parse import quote

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFile, HTTPFileSystem
from yarl import URL

from scalecat.store import faults


async def _retrying(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp has no retry setting. The pauses are those of the S3 client."""
    for attempt in range(faults.ATTEMPTS - 1):
        try:
            response = await send(request)
            if response.status == 206:
                await response.read()  # so that a range that is cut short is asked for again
            if response.status not in faults.PASSING:
                return response
            response.release()
        except aiohttp.ClientSSLError:
            raise
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
            pass
        await asyncio.sleep(random.random() * min(2**attempt, faults.LONGEST_PAUSE))
    return await send(request)


class WebFileSystem(HTTPFileSystem):
    def __init__(self, **options: Any) -> None:
        options["client_kwargs"] = {
            "middlewares": (_retrying,),
            "trust_env": True,  # http_proxy, https_proxy and no_proxy
            "requote_redirect_url": False,
            "headers": {"Accept-Encoding": "identity"},
            "timeout": aiohttp.ClientTimeout(sock_connect=15, sock_read=60),
            **options.get("client_kwargs", {}),
        }
        super().__init__(**options)

    def encode_url(self, url: str) -> URL:
        """A signature covers the URL as it was spelt, so what is escaped stays so."""
        return URL(quote(url, safe="%/:?#[]@!$&'()*+,;="), encoded=True)

    async def _info(self, url: str, **_: object) -> dict[str, Any]:
        """Ask for the first byte. A presigned URL refuses HEAD, and only a trial shows whether ranges work."""
        session = await self.set_session()
        options = {**self.kwargs, "headers": {**self.kwargs.get("headers", {}), "Range": "bytes=0-0"}}
        async with session.get(self.encode_url(url), **options) as response:
            if response.status != 416:  # an empty file has no first byte
                self._raise_not_found_for_status(response, url)
            headers = response.headers
            total = headers.get("Content-Range", "").rpartition("/")[2]
            ranges = response.status == 206 and total.isdigit() and "Content-Encoding" not in headers
            size = int(total) if total.isdigit() else response.content_length or 0
        # A time within this very second may be that of the next version too, or just the time of the request.
        modified = headers.get("Last-Modified")
        version = headers.get("ETag") or (modified if modified != headers.get("Date") else None)
        details = {"name": url, "type": "file", "size": size, "version": version, "partial": ranges}
        # Without a version, ranges might mix two contents, and a later run cannot trust what this one read.
        return details if version else {**details, "partial": False, "unique": uuid.uuid4().hex}

    def _open(self, path: str, mode: str = "rb", whole: bool = False, **_: object) -> IO[bytes]:
        if mode != "rb":
            raise faults.read_only(path)
        if whole or not (info := self.info(path))["partial"]:
            return sync(self.loop, self._download, path)
        session = sync(self.loop, self.set_session)
        return HTTPFile(self, path, session, self.block_size, size=info["size"], loop=self.loop, **self.kwargs)

    async def _download(self, url: str) -> IO[bytes]:
        """A temporary copy, since readers seek."""
        session = await self.set_session()
        with tempfile.TemporaryFile() as copy:
            async with session.get(self.encode_url(url), **self.kwargs) as response:
                self._raise_not_found_for_status(response, url)
                async for chunk in response.content.iter_any():
                    copy.write(chunk)
            copy.seek(0)
            return open(os.dup(copy.fileno()), "rb")
