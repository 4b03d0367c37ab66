"""Draw an explanation as SVG, with no script and no outside file."""

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence

from ..labels import Fact
from ..pages import escape, html_page
from .reasoning import Reasoning

#: Widths and heights, in pixels.
_PANEL, _NODE, _ROW, _MARGIN, _LINE, _BAR = 480, 128, 134, 16, 16, 96
_FOR, _AGAINST, _NEUTRAL = "#2f855a", "#c53030", "#9aa5b1"
#: So many paths are drawn, and a sentence takes at most so many lines.
_DRAWN_PATHS = 2
_MAX_LINES = 8
_INK, _FAINT, _PREDICTED, _KNOWN = "#1f2933", "#616e7c", "#c2410c", "#1d4ed8"


def _fitted(text: str, pixels: float, size: int = 12) -> list[str]:
    """Break text into lines of about this width. No font is at hand, so the widths are generous guesses."""
    lines = [""]
    used = 0.0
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
    dx = (x1 - x0) / length
    dy = (y1 - y0) / length
    tip = [(x1, y1), (x1 - 9 * dx + 4 * dy, y1 - 9 * dy - 4 * dx), (x1 - 9 * dx - 4 * dy, y1 - 9 * dy + 4 * dx)]
    line, head = (" ".join(f"{x:g},{y:g}" for x, y in shape) for shape in (points, tip))
    dashes = ' stroke-dasharray="5 4"' * dashed
    shaft = f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.5"{dashes}/>'
    return f'{shaft}<polygon points="{head}" fill="{colour}"/>'


def _panel(x: float, y: float, fact: Fact, path: Sequence[Fact], forwards: Sequence[bool], predicted: bool) -> str:
    """Draw a fact straight across, and its path below it. All are in display names."""
    left = x + _NODE / 2
    middle = x + _PANEL / 2
    right = x + _PANEL - _NODE / 2
    low = y + 66
    colour = _PREDICTED if predicted else _KNOWN
    gap = _PANEL - 2 * _NODE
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


def _paragraph(x: float, y: float, text: str, pixels: float, style: str = "") -> tuple[str, float]:
    """Return text that is broken into lines from the top left, and its height."""
    lines = _fitted(text[: 100 * _MAX_LINES], pixels)
    lines = [*lines[: _MAX_LINES - 1], lines[_MAX_LINES - 1] + "…"] if len(lines) > _MAX_LINES else lines
    spans = (f'<tspan x="{x:g}" y="{y + 12 + _LINE * i:g}">{escape(line)}</tspan>' for i, line in enumerate(lines))
    return f"<text {style}>{''.join(spans)}</text>", _LINE * len(lines)


def _bars(why: Reasoning) -> list[tuple[float, float, str]]:
    """Return the start and the length of each bar, as shares of the room, and its colour. The baseline has none."""
    weights = [part.weight if math.isfinite(part.weight) else 0.0 for part in why.parts[:-1]]
    low = min(0, *weights)
    high = max(0, *weights)
    span = (high - low) or 1
    colours = [_FOR if part.weight > 0 else _AGAINST for part in why.reasons] + [_NEUTRAL]
    return [((min(0, own) - low) / span, abs(own) / span, colour) for own, colour in zip(weights, colours, strict=True)]


def _draw_parts(why: Reasoning, top: float) -> tuple[str, float]:
    """Return the bars with their sentences, and where they end."""
    shapes = []
    y = top
    left = _MARGIN + _BAR + 56
    for part, bar in itertools.zip_longest(why.parts, _bars(why)):
        if bar is not None:
            box = f'x="{_MARGIN + _BAR * bar[0]:.1f}" y="{y + 2:g}" width="{max(1, _BAR * bar[1]):.1f}" height="12"'
            shapes.append(f'<rect {box} fill="{bar[2]}"/>')
        shapes.append(f'<text x="{left - 10}" y="{y + 12:g}" text-anchor="end">{part.weight:+.2f}</text>')
        text, height = _paragraph(left, y, part.text, _PANEL + _MARGIN - left)
        shapes.append(text)
        y += height + 8
    for remark in why.remarks():
        text, height = _paragraph(_MARGIN, y + 4, remark, _PANEL)
        shapes.append(text)
        y += height + 8
    return "".join(shapes), y


def _draw_paths(why: Reasoning, left: float, top: float) -> tuple[str, float]:
    """Return the paths, those of the parts first, each over a similar known case. Also return where they end."""
    fact = why.names[why.fact]
    faint = f'fill="{_FAINT}"'
    of_parts = [part.facts for part in why.reasons]
    shapes = []
    y = top
    for path in sorted(why.paths, key=lambda path: path.facts not in of_parts)[:_DRAWN_PATHS]:
        rows = [(f"A path that holds in {path.hits:,} of {path.trials:,} cases", fact, path.facts, not why.known)]
        rows += [("A similar known case", why.names[case.fact], case.path, False) for case in path.supports[:1]]
        for caption, shown, steps, is_predicted in rows:
            shapes.append(_paragraph(left, y, caption, _PANEL, faint)[0])
            shapes.append(_panel(left, y + 40, shown, [why.names[step] for step in steps], path.forwards, is_predicted))
            y += _ROW
    if not why.paths:
        shapes.append(_panel(left, y + 22, fact, (), (), not why.known))
        y += 48
    return "".join(shapes), y


def _svg(shapes: str, width: float, height: float) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height:g}" width="{width:g}" role="img" '
        f'fill="{_INK}" font-family="system-ui, sans-serif" font-size="12" style="max-width:100%;height:auto">'
        f'<rect width="{width:g}" height="{height:g}" fill="white"/>{shapes}</svg>'
    )


def draw(why: Reasoning) -> str:
    """Return the picture: the parts as bars on the left, and the paths on the right."""
    width = 2 * _PANEL + 4 * _MARGIN
    heading = " ".join(filter(None, [why.title, why.verdict]))
    title, height = _paragraph(_MARGIN, 10, heading, 0.9 * width, 'font-weight="bold"')
    parts, end_of_parts = _draw_parts(why, height + 26)
    paths, end_of_paths = _draw_paths(why, _PANEL + 3 * _MARGIN, height + 26)
    return _svg(title + parts + paths, width, max(end_of_parts, end_of_paths) + 8)


def page(why: Reasoning) -> str:
    """Return the parts and the paths as a page. They stand side by side where it is wide enough."""
    rows = []
    for part, bar in itertools.zip_longest(why.parts, _bars(why)):
        style = "" if bar is None else f"margin-left:{bar[0]:.1%};width:{bar[1]:.1%};background:{bar[2]}"
        cells = (
            f'<div class="track"><i style="{style}"></i></div><b>{part.weight:+.2f}</b><span>{escape(part.text)}</span>'
        )
        rows.append(f'<div class="part">{cells}</div>')
    verdict = f"<p>{escape(why.verdict)}</p>" * bool(why.verdict)
    remarks = "".join(f"<p>{escape(remark)}</p>" for remark in why.remarks())
    note = '<p class="note">The weights sum to the score. One of 0.7 doubles the odds.</p>'
    paths, height = _draw_paths(why, 2, 0)
    sides = f"<div>{''.join(rows)}{remarks}{note}</div><div>{_svg(paths, _PANEL + 4, height)}</div>"
    return html_page(why.title, f'{verdict}<div class="sides">{sides}</div>')
