"""Bytes to text."""

import chardet

SAMPLE_BYTES = 2**20

# Unicode and the Windows code pages. With rarer candidates, a few accents in English text mislead.
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp949", "cp932", "gb18030", "big5hkscs"),
)


def encoding_of(sample: bytes) -> str:
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_CANDIDATES, compat_names=False)
    return "utf-8" if found["encoding"] in ("ascii", None) else str(found["encoding"])


def undecodable(encoding: str) -> str:
    return f"the bytes are not valid {encoding}. Name the file's encoding with --encoding"
