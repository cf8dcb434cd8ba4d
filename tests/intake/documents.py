"""Builders of Word files and of PDFs with placed text."""

import zipfile
from io import BytesIO

_WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:mc="urn:mc"'


def docx(body, **parts):
    """Each of `parts` is the content of a part, by the type of its relationship."""
    relations = "".join(f'<Relationship Type="http://x.example/{kind}" Target="{kind}"/>' for kind in parts)
    files = {
        "document.xml": f"<w:document {_WORD}><w:body>{body}</w:body></w:document>",
        "_rels/document.xml.rels": f"<Relationships>{relations}</Relationships>",
    }
    with zipfile.ZipFile(data := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in (files | parts).items():
            archive.writestr(f"word/{name}", content)
    return data.getvalue()


def pdf_of(stream, stream_keys="", annotations=()):
    """One page. It has no cross-reference table, which PDFium makes again."""
    fields = " ".join(f"{5 + at} 0 R" for at in range(len(annotations)))
    font = "/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{fields}]>>>>".encode(),
        b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{font}/Contents 4 0 R/Annots[{fields}]>>".encode(),
        f"<</Length {len(stream)}{stream_keys}>>\nstream\n".encode() + stream + b"\nendstream",
        *(f"<</Type/Annot{annotation}>>".encode() for annotation in annotations),
    ]
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF\n"


def printed(*rows, annotations=()):
    """A PDF drawn row by row, with each row's cells 250 points apart. The first row is at y = 700, the next at 686."""
    cells = ((50 + 250 * x, 700 - 14 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell)
    return pdf_of(" ".join(f"BT /F1 10 Tf {x} {y} Td ({cell}) Tj ET" for x, y, cell in cells).encode(), "", annotations)
