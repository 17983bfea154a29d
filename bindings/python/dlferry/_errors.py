"""The exceptions that are two built-in ones at once."""


class NeedsCopyError(BufferError, ValueError):
    """The result cannot be a view, and a copy was not allowed.

    DLPack raises BufferError for this and NumPy raises ValueError, so it is both.
    """

    __module__ = "dlferry"


class NotATensorError(TypeError, AttributeError):
    """An argument has neither `__dlpack__` nor a buffer. The array API raises AttributeError."""
