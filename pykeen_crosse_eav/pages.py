"""HTML pages that need no other file, and in which labels stay text."""

import html
import re

_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;color:#1f2933;max-width:1040px;margin:2em auto;padding:0 1em;"
    "overflow-wrap:anywhere}h1{font-size:1.5em}svg{max-width:100%;height:auto}table{border-collapse:collapse}"
    "td,th{padding:.2em .8em;border-bottom:1px solid #d9e2ec;text-align:right}"
    "td:first-child,th:first-child,.words{text-align:left}th{vertical-align:bottom;overflow-wrap:normal}"
    ".note,small{color:#52606d}.warning{color:#c53030}summary{cursor:pointer}li{margin:.3em 0}"
    ".sides{display:flex;flex-wrap:wrap;gap:1em 2em}.sides>div{flex:1 1 24em;min-width:0}"
    ".part{display:grid;grid-template-columns:4.5em 3.8em 1fr;gap:.5em;margin:.5em 0}.part b{white-space:pre}"
    ".track i{display:block;height:.8em;min-width:1px;margin-top:.35em}"
    ".columns{width:100%}.columns td{vertical-align:top;white-space:nowrap}"
    ".columns .words{white-space:normal;min-width:8em}.columns .figures td{border:0}"
    # On a phone each row becomes a card, and each figure brings its own heading.
    "@media(max-width:760px){body{margin:.8em auto}.columns thead{display:none}"
    ".columns,.columns tbody,.columns tr{display:block}.columns td{display:inline-block;padding:.1em .9em .1em 0}"
    ".columns .words{display:block}.columns td[data-name]::before{content:attr(data-name) ' ';color:#52606d}"
    "td,th{padding:.2em .4em}}"
)


def printable(text: str) -> str:
    """Replace the control characters, which XML forbids and a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def escape(text: str) -> str:
    """Make text safe in HTML and in SVG."""
    return html.escape(printable(text))


def html_page(title: str, body: str) -> str:
    """Wrap markup in a page that may run no script and load nothing."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style></head>'
        f"<body><h1>{escape(title)}</h1>{body}</body></html>\n"
    )
