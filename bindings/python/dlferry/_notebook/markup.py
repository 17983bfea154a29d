"""Pieces of HTML. Styles are inline and text takes the page's colour, so any theme fits."""

import html
from collections.abc import Container, Iterable, Sequence

_LONGEST = 120
MONOSPACE = "font-family:monospace;white-space:pre-wrap;overflow-wrap:anywhere"
RULE = "1px solid rgba(128,128,128,.35)"


def text(value: object) -> str:
    """Anyone's text, cut short, with what is invisible or changes direction spelled out."""
    whole = str(value)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in whole[:_LONGEST])
    return html.escape(shown) + ("…" if len(whole) > _LONGEST else "")


def size(nbytes: float) -> str:
    unit, *larger = "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"
    while nbytes >= 1024 and larger:
        nbytes, unit = nbytes / 1024, larger.pop(0)
    return f"{nbytes:.0f} B" if unit == "B" else f"{nbytes:.1f} {unit}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def note(markup: str) -> str:
    return f'<div style="opacity:.7;font-size:90%;margin:2px 0">{markup}</div>'


def table(head: Sequence[str], rows: Iterable[Sequence[object]], right: Container[int] = ()) -> str:
    """The columns in `right` are aligned to the right."""

    def row(tag: str, cells: Sequence[object], style: str) -> str:
        each = (
            f'<{tag} style="text-align:{"right" if at in right else "left"};padding:2px 10px;'
            f'border-bottom:{RULE};{style}">{text(cell)}</{tag}>'
            for at, cell in enumerate(cells)
        )
        return f"<tr>{''.join(each)}</tr>"

    top = f"<thead>{row('th', head, '')}</thead>" if head else ""
    body = "".join(row("td", cells, MONOSPACE) for cells in rows)
    style = "border-collapse:collapse;color:inherit;margin:4px 0;table-layout:auto"
    return f'<table style="{style}">{top}<tbody>{body}</tbody></table>'


def card(title: str, facts: Iterable[object], *parts: str) -> str:
    """The classes keep MathJax from typesetting a name that has dollar signs."""
    head = f"<div><b>dlferry.{title}</b> {' · '.join(map(text, facts))}</div>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{head}{"".join(parts)}</div>'
