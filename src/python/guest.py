# Runs in __main__ once Python has started inside another program, and leaves no name there.


def settle() -> None:
    import io
    import os
    import signal
    import sys
    from typing import Any

    # A program that had no handler would otherwise ignore Ctrl-C until it next called Python.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    # The host has a buffer of its own, and may exit without telling Python.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    # Conda's PyTorch loads a library through a link, from where that cannot find its neighbours.
    # Only the search path in Conda's own python program hides this.
    if os.path.isdir(os.path.join(sys.base_prefix, "conda-meta")):
        import ctypes

        load = ctypes.CDLL.__init__

        def load_target(self: ctypes.CDLL, name: Any, *more: Any, **options: Any) -> None:
            is_link = name and os.path.isabs(name) and os.path.islink(name)
            load(self, os.path.realpath(name) if is_link else name, *more, **options)

        ctypes.CDLL.__init__ = load_target  # type: ignore[method-assign]


settle()
del settle
