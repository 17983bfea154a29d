# Runs in __main__ once Python has started inside another program, and leaves no name there.


def settle() -> None:
    import io
    import signal
    import sys

    # A program that had no handler would otherwise ignore Ctrl-C until it next called Python.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The host has a buffer of its own, and may exit without telling Python.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


settle()
del settle
