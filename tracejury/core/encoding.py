"""Says how the bytes of a user's file are encoded."""

from charset_normalizer import from_bytes

_COMMON = ("utf_8", "cp1252")
_RARE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32")


def encoding_of(content: bytes) -> str | None:
    """The name of Python's codec, which starts with `utf` for Unicode. None if nothing fits."""
    # The library lists the encodings that decode all of the content and do not look too odd.
    # Formulas and a model's gibberish look odd, so only the first characters, the header, are
    # scored, and leniently. Of those that fit, the commoner encoding is taken.
    matches = from_bytes(
        content,
        cp_isolation=[*_COMMON, *_RARE],
        steps=1,
        chunk_size=16,
        threshold=3.0,
        preemptive_behaviour=False,  # a trace may quote "charset=..."
        enable_fallback=False,
    )
    fitting = [name for match in matches for name in match.could_be_from_charset]
    best = next((name for name in (*_COMMON, *fitting) if name in fitting), None)
    return "utf_8_sig" if best == "utf_8" else best
