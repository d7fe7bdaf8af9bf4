"""Users' text in line-based output."""


def one_line(text: str) -> str:
    """Line breaks and other control characters become escapes, so nothing can leave its line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
