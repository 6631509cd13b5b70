"""Small PDF files, sound and otherwise."""

import zlib


def pdf(*pages, trailer=b""):
    """Each page is a content stream. `/F` names a font."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b""]
    for content in map(zlib.compress, pages):
        resources = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        objects.append(
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]%b/Contents %d 0 R>>" % (resources, len(objects) + 2)
        )
        objects.append(b"<</Length %d/Filter/FlateDecode>>stream\n%b\nendstream" % (len(content), content))
    kids = b" ".join(b"%d 0 R" % number for number in range(3, len(objects), 2))
    objects[1] = b"<</Type/Pages/Count %d/Kids[%b]>>" % (len(pages), kids)
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % numbered for numbered in enumerate(objects, 1))
    return b"%%PDF-1.4\n%btrailer\n<</Root 1 0 R%b>>\n%%%%EOF\n" % (body, trailer)


def saying(text):
    return b"BT /F 12 Tf 50 700 Td (%b) Tj ET\n" % text.encode()


LOCKED = pdf(
    saying("secret"),
    trailer=b"/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%b)/U(%b)>>" % (b"o" * 32, b"u" * 32),
)
