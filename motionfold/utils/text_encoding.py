"""Make file names that are not UTF-8 printable."""


def escape_surrogates(text: str) -> str:
    r"""Return `text` with each undecodable byte of a file name as an escape sequence such as \xe9.

    Python represents such a byte as a lone surrogate, which UTF-8 files and figures reject.
    """
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
