"""The exceptions of our own."""


class NeedsCopyError(BufferError, ValueError):
    """The result cannot be a view, and a copy was not allowed.

    DLPack raises BufferError for this and NumPy raises ValueError, so it is both.
    """

    __module__ = "dlferry"


class NotATensorError(TypeError, AttributeError):
    """An argument has neither `__dlpack__` nor a buffer. The array API raises AttributeError."""

    __module__ = "dlferry"


class PendingError(BlockingIOError):
    """One try of an asynchronous call would have waited."""
