"""Make any video, class or run name safe to draw."""

from motionfold.utils.text_encoding import escape_surrogates


def escape_label(name: str) -> str:
    """Return `name` as valid Unicode that matplotlib does not parse as math."""
    return escape_surrogates(name).replace("$", r"\$")
