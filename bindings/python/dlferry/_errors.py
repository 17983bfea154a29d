"""The one exception that is not built in."""


class NeedsCopyError(BufferError, ValueError):
    """The result cannot be a view, and a copy was not allowed.

    DLPack raises BufferError for this and NumPy raises ValueError, so it is both.
    """

    __module__ = "dlferry"
