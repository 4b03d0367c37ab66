"""Draw an explanation as SVG, with no script and no outside file."""

import re
import unicodedata
from collections.abc import Sequence

from ..pages import escape, html_page
from .findings import Fact, Findings

_PANEL, _NODE, _ROW, _MARGIN = 480, 128, 150, 16
_INK, _FAINT, _PREDICTED, _KNOWN = "#1f2933", "#616e7c", "#c2410c", "#1d4ed8"


def _fitted(text: str, pixels: float, size: int = 12) -> list[str]:
    """Break text into lines of about this width. No font is at hand, so the widths are generous guesses."""
    lines, used = [""], 0.0
    for word in re.findall(r"[^\s/_.]*[\s/_.]?", text):
        widths = [
            size * (1.0 if unicodedata.east_asian_width(c) in "WF" or c in "WM@" else 0.7 if c.isupper() else 0.58)
            for c in word
        ]
        for place, (character, width) in enumerate(zip(word, widths, strict=True)):
            if used + (sum(widths) if place == 0 and sum(widths) <= pixels else width) > pixels and lines[-1]:
                lines.append("")
                used = 0.0
            lines[-1] += character
            used += width
    return lines


def _text(x: float, y: float, text: str, pixels: float, lines: int = 1, style: str = "", keep_end: bool = False) -> str:
    """Centre text on a point. What does not fit is cut, and shows whole as a tooltip."""
    parts = _fitted(text[-400:] if keep_end else text[:400], pixels - 10)
    if len(parts) > lines:  # A relation's last words tell most, as in /people/person/nationality.
        parts = (
            ["…" + parts[-lines], *parts[len(parts) - lines + 1 :]]
            if keep_end
            else [*parts[: lines - 1], parts[lines - 1] + "…"]
        )
    top = y + 4 - 7 * (len(parts) - 1)
    spans = "".join(f'<tspan x="{x:g}" y="{top + 14 * i:g}">{escape(part)}</tspan>' for i, part in enumerate(parts))
    return f'<text text-anchor="middle" {style}><title>{escape(text)}</title>{spans}</text>'


def _node(x: float, y: float, name: str) -> str:
    shape = f'x="{x - _NODE / 2:g}" y="{y - 18:g}" width="{_NODE}" height="36" rx="8"'
    box = f'<rect {shape} fill="#f5f7fa" stroke="{_FAINT}"/>'
    return box + _text(x, y, name, _NODE, 2)


def _arrow(points: Sequence[tuple[float, float]], colour: str, dashed: bool = False) -> str:
    """Draw the head as a shape: a marker needs an id, which would clash with other pictures on the page."""
    (x0, y0), (x1, y1) = points[-2:]
    length = ((x1 - x0) ** 2 + (y1 - y0) ** 2) ** 0.5
    dx, dy = (x1 - x0) / length, (y1 - y0) / length
    tip = [(x1, y1), (x1 - 9 * dx + 4 * dy, y1 - 9 * dy - 4 * dx), (x1 - 9 * dx - 4 * dy, y1 - 9 * dy + 4 * dx)]
    line, head = (" ".join(f"{x:g},{y:g}" for x, y in shape) for shape in (points, tip))
    dashes = ' stroke-dasharray="5 4"' * dashed
    shaft = f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.5"{dashes}/>'
    return f'{shaft}<polygon points="{head}" fill="{colour}"/>'


def _panel(x: float, y: float, fact: Fact, path: Sequence[Fact], forwards: Sequence[bool], predicted: bool) -> str:
    """Draw a fact straight across, and its path below it. All are in display names."""
    left, middle, right, low = x + _NODE / 2, x + _PANEL / 2, x + _PANEL - _NODE / 2, y + 66
    colour, gap = _PREDICTED if predicted else _KNOWN, _PANEL - 2 * _NODE
    parts = [_node(left, y, fact.head), _node(right, y, fact.tail)]
    parts.append(_arrow([(left + _NODE / 2, y + 6), (right - _NODE / 2, y + 6)], colour, predicted))
    parts.append(_text(middle, y - 6, fact.relation, gap, 1, f'fill="{colour}"', keep_end=True))
    if len(path) == 1:
        routes = [([(left, y + 18), (left, low), (right, low), (right, y + 18)], middle, gap + _NODE - 8)]
    else:
        routes = [
            ([(left - 40, y + 18), (left - 40, low), (middle - _NODE / 2, low)], left + 36, 148),
            ([(middle + _NODE / 2, low), (right + 40, low), (right + 40, y + 18)], right - 36, 148),
        ]
    if len(path) == 2:
        parts.append(_node(middle, low, path[0].tail if forwards[0] else path[0].head))
    for step, forward, (points, centre, room) in zip(path, forwards, routes, strict=False):
        parts.append(_arrow(points if forward else points[::-1], _INK))
        parts.append(_text(centre, low - 18, step.relation, room, 2, keep_end=True))
    return "".join(parts)


def _caption(x: float, y: float, text: str, style: str = "") -> str:
    lines = _fitted(text[:400], 2 * _PANEL + _MARGIN - x)
    shown = lines[0] + "…" * (len(lines) > 1)
    return f'<text x="{x:g}" y="{y:g}" {style}><title>{escape(text)}</title>{escape(shown)}</text>'


def draw(why: Findings) -> str:
    """Return the picture: a row for each path, with the fact on the left and a similar known case on the right."""
    fact, beside, faint = why.names[why.fact], _PANEL + 3 * _MARGIN, f'fill="{_FAINT}"'
    parts = [_caption(_MARGIN, 24, str(why).split("\n  ")[0], 'font-weight="bold"')]
    y = 56
    for path in why.paths:
        more = f"; {path.count:,} such paths" * (path.count > 1)
        parts.append(
            _caption(
                _MARGIN,
                y,
                f"Confidence {path.confidence:.2f}: holds in {path.hits:,} of {path.trials:,} cases{more}",
                faint,
            )
        )
        parts.append(
            _panel(_MARGIN, y + 30, fact, [why.names[step] for step in path.facts], path.forwards, not why.known)
        )
        for case in path.supports[:1]:
            parts.append(_caption(beside, y, "A similar known case", faint))
            parts.append(
                _panel(beside, y + 30, why.names[case.fact], [why.names[s] for s in case.path], path.forwards, False)
            )
        y += _ROW
    if not why.paths:
        parts.append(_panel(_MARGIN, y + 6, fact, (), (), not why.known))
        y += 56
    clues = [f"{clue.confidence:.2f}  {why.clue_line(clue)}" for clue in why.clues]
    for line in [*clues, *why.remarks(), why.base_rate_line()]:
        parts.append(_caption(_MARGIN, y, line))
        y += 20
    width = 2 * _PANEL + 4 * _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {y}" width="{width}" role="img" fill="{_INK}" '
        f'font-family="system-ui, sans-serif" font-size="12" style="max-width:100%;height:auto">'
        f'<rect width="{width}" height="{y}" fill="white"/>{"".join(parts)}</svg>'
    )


def page(why: Findings) -> str:
    """Return the picture and the sentences as a page."""
    lines = [f"{confidence:.2f}: {line}" for confidence, line in why.lines()] + why.remarks() + [why.base_rate_line()]
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    note = "<p>A path is evidence in the graph. It is no trace of the model's arithmetic.</p>"
    return html_page(why.sentence(why.fact), f"{draw(why)}<ul>{items}</ul>{note}")
