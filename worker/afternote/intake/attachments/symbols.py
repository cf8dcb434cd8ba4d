"""Check boxes and other signs that symbol fonts draw, as Unicode. RTF, HTML, Word and PDF all use these fonts."""

TICKED, UNTICKED = "☒", "☐"


def _signs(codes: dict[str, str]) -> dict[int, str]:
    """Word writes a symbol's code as it is, or moved to the private use area."""
    return {ord(code) + shift: sign for sign, each in codes.items() for code in each for shift in (0, 0xF000)}


_FONTS = {
    "wingdings": _signs(
        {
            UNTICKED: "opqr\xa8\xa1",
            TICKED: "x\xfd\xfe\xa4",
            "✓": "\xfc",
            "✗": "\xfb",
            "•": "ln\xa7\x9f\xd8v",
            "→": "\xe0",
        }
    ),
    "wingdings2": _signs({UNTICKED: "\xa3*\x99", TICKED: "QRST", "✓": "P", "✗": "O", "•": "\x97\xa1"}),
    "webdings": _signs({UNTICKED: "c", TICKED: "g", "✓": "a", "✗": "r"}),
    "symbol": _signs(
        {
            "•": "\xb7",
            "≥": "\xb3",
            "≤": "\xa3",
            "°": "\xb0",
            "↑": "\xad",
            "↓": "\xaf",
            "→": "\xae",
            "µ": "m",
            "±": "\xb1",
        }
    ),
}
# Text that has lost its font keeps these codes, which are nearly always Wingdings or Symbol's bullet.
PRIVATE_SIGNS = {code: sign for code, sign in (_FONTS["symbol"] | _FONTS["wingdings"]).items() if code > 0xF000}


def signs_of(font: str) -> dict[int, str] | None:
    """A table for `str.translate`, if this is a symbol font. `font` may be a CSS list, or a PDF's subset name."""
    name = font.lower().partition(",")[0].rpartition("+")[2].strip("'\"; ").replace(" ", "")
    return _FONTS.get(name.removesuffix("-regular").removesuffix("mt"))


def box(ticked: bool) -> str:
    return f" {TICKED if ticked else UNTICKED} "
