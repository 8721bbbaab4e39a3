"""The text layer of a PDF file."""

import threading
from contextlib import closing

import pypdfium2 as pdfium

from scalecat.sources import limits
from scalecat.sources.records import Reading

SCANNED_PAGES = "{:,} pages of PDF files hold pictures and no text, unlike their other pages. Scans need OCR first"
_ONE_AT_A_TIME = threading.Lock()  # PDFium is not thread-safe
_HYPHEN_AT_LINE_END = "\ufffe"


def pdf_text(data: bytes, reading: Reading) -> str:
    pages, size, scanned = [], 0, 0
    try:
        with _ONE_AT_A_TIME, closing(pdfium.PdfDocument(data)) as document:
            for page in document:
                with closing(page):
                    text = page.get_textpage().get_text_range()
                    if text.strip():
                        pages.append(text)
                    elif any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])):
                        scanned += 1
                if (size := size + len(text)) > limits.RECORD_BYTES:
                    raise limits.TooLong
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise limits.Unreadable("the PDF is encrypted. Save a copy without the password") from None
        raise limits.Unreadable("the file is damaged or is no PDF. Check that it is whole") from None
    if pages:
        reading.notes[SCANNED_PAGES] += scanned
    else:
        reading.scans.append(reading.file)
    return "\n".join(pages).replace("\r\n", "\n").replace(_HYPHEN_AT_LINE_END, "")
