"""Texts that must read as written, and texts whose invisible characters must be spelled out."""

AS_WRITTEN = [
    "two  and    four spaces",
    "\U0001f469\u200d\U0001f469\u200d\U0001f467",  # a family
    "\U0001f3f3\ufe0f\u200d\U0001f308",  # the rainbow flag
    "\U0001f9d1\U0001f3fd\u200d\U0001f4bb",  # with a skin tone
    "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",  # Scotland's flag
    "می\u200cخواهم",
    "क्\u200dष",
]
# Each is followed by the code of a character that is shown in its place.
SPELLED_OUT = [
    ("ad\u200dmin", "200d"),
    ("می\u200c\u200cخ", "200c"),
    ("\U0001f469\u202eevil", "202e"),
    ("می\u2066خ", "2066"),
    ("a\u200bb", "200b"),
    ("a\U000e0067b", "e0067"),
    ("\x1b[2J", "1b"),
]
