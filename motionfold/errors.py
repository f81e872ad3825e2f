"""The exception type for invalid user input."""


class InputError(ValueError):
    """An invalid file or parameter.

    The message is one line that gives the file or parameter, the actual and the expected value,
    and the fix.
    """
