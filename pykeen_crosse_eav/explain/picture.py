"""Lay an explanation out as a picture or a page. All lengths are in pixels, from the top left."""

import dataclasses
import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from ..labels import Fact
from ..pages import fill_template
from .reasoning import Reasoning

_INK = "#1f2933"
_FAINT = "#616e7c"
_NODE_COLOUR = "#f5f7fa"
#: The colours of the fact that is explained, and of the bars.
_PREDICTED = "#c2410c"
_KNOWN = "#1d4ed8"
_FOR = "#2f855a"
_AGAINST = "#c53030"
_NEUTRAL = "#9aa5b1"

#: The picture has two panels, one for the parts and one for the paths.
_PANEL_WIDTH = 480
_MARGIN = 16
_GAP = 8
_BAR_WIDTH = 96
_WEIGHT_WIDTH = 46
_NODE_WIDTH = 128
_NODE_HEIGHT = 36
#: A path runs so far below its fact, and the two take this height with their caption.
_PATH_DROP = 66
_CASE_HEIGHT = 134
#: A path of two steps leaves its ends this far outside their centres, which makes this room for each relation.
_STEP_OUTSET = 40
_STEP_WIDTH = 148
_TIP_LENGTH = 9
_TIP_HALF_WIDTH = 4

_FONT_SIZE = 12
_PARAGRAPH_SPACING = 16
_LABEL_SPACING = 14
_LABEL_PADDING = 10
#: No font is at hand, so these widths of a character, in font sizes, are generous guesses.
_WIDE_LETTER = 1.0
_CAPITAL_LETTER = 0.7
_SMALL_LETTER = 0.58
#: Bold text gets this share of the room, as it is wider.
_BOLD_ROOM = 0.9
#: A line may break after a word, and after each piece of a name such as ``/people/place_of_birth``.
_WORD = re.compile(r"[^\s/_.]*[\s/_.]?")
#: More than this would not fit, so it is not even measured.
_MAX_LABEL_LENGTH = 400
_MAX_PARAGRAPH_LENGTH = 800
_MAX_PARAGRAPH_LINES = 8
_MAX_PATHS = 2

type Point = tuple[float, float]
type Shape = Box | Arrow | Text


@dataclasses.dataclass(frozen=True)
class Box:
    """A rectangle."""

    kind: ClassVar = "box"
    x: float
    y: float
    width: float
    height: float
    colour: str
    outline: str = "none"
    radius: float = 0


@dataclasses.dataclass(frozen=True)
class Arrow:
    """A line through some points, with a tip at the last."""

    kind: ClassVar = "arrow"
    points: Sequence[Point]
    colour: str
    is_dashed: bool = False

    @property
    def tip(self) -> list[Point]:
        """The corners of the tip. An SVG marker would need an id, which clashes with other pictures on a page."""
        before, end = (complex(x, y) for x, y in self.points[-2:])
        direction = (end - before) / abs(end - before)
        base = end - _TIP_LENGTH * direction
        sideways = _TIP_HALF_WIDTH * direction * 1j
        return [(corner.real, corner.imag) for corner in (end, base - sideways, base + sideways)]


@dataclasses.dataclass(frozen=True)
class Text:
    """Lines of text. ``y`` is the baseline of the first."""

    kind: ClassVar = "text"
    x: float
    y: float
    lines: Sequence[str]
    colour: str = _INK
    anchor: str = "start"
    spacing: float = _PARAGRAPH_SPACING
    is_bold: bool = False
    tooltip: str = ""

    @property
    def height(self) -> float:
        """The height of all lines."""
        return self.spacing * len(self.lines)


class Bar(NamedTuple):
    """The bar of a part. Its start and its length are shares of the room for bars."""

    start: float
    length: float
    colour: str


def _width_of(character: str) -> float:
    if unicodedata.east_asian_width(character) in ("W", "F") or character in "WM@":
        return _FONT_SIZE * _WIDE_LETTER
    return _FONT_SIZE * (_CAPITAL_LETTER if character.isupper() else _SMALL_LETTER)


def _broken(text: str, room: float) -> list[str]:
    """Break text into lines of about this width. Only a word that is wider than a line is broken itself."""
    lines = [""]
    used = 0.0
    for word in _WORD.findall(text):
        fits_a_line = sum(map(_width_of, word)) <= room
        for piece in [word] if fits_a_line else word:
            width = sum(map(_width_of, piece))
            if lines[-1] and used + width > room:
                lines.append("")
                used = 0.0
            lines[-1] += piece
            used += width
    return lines


def _first_lines(lines: list[str], count: int) -> list[str]:
    if len(lines) <= count:
        return lines
    return [*lines[: count - 1], lines[count - 1] + "…"]


def _last_lines(lines: list[str], count: int) -> list[str]:
    if len(lines) <= count:
        return lines
    first, *others = lines[-count:]
    return ["…" + first, *others]


def _paragraph(left: float, top: float, text: str, room: float, colour: str = _INK, is_bold: bool = False) -> Text:
    lines = _first_lines(_broken(text[:_MAX_PARAGRAPH_LENGTH], room), _MAX_PARAGRAPH_LINES)
    return Text(left, top + _FONT_SIZE, lines, colour, is_bold=is_bold)


def _centred(centre: Point, lines: list[str], whole: str, colour: str) -> Text:
    """Centre the lines of a label on a point. They may be cut, so the whole label shows as a tooltip."""
    x, y = centre
    baseline = y + _FONT_SIZE / 3 - _LABEL_SPACING * (len(lines) - 1) / 2
    return Text(x, baseline, lines, colour, anchor="middle", spacing=_LABEL_SPACING, tooltip=whole)


def _relation(centre: Point, name: str, room: float, max_lines: int, colour: str) -> Text:
    """Of a long name the last words are kept, as they tell most in ``/people/person/nationality``."""
    lines = _broken(name[-_MAX_LABEL_LENGTH:], room - _LABEL_PADDING)
    return _centred(centre, _last_lines(lines, max_lines), name, colour)


def _node(x: float, y: float, name: str) -> list[Shape]:
    """Return the box of an entity, centred on a point."""
    box = Box(x - _NODE_WIDTH / 2, y - _NODE_HEIGHT / 2, _NODE_WIDTH, _NODE_HEIGHT, _NODE_COLOUR, _FAINT, _GAP)
    lines = _broken(name[:_MAX_LABEL_LENGTH], _NODE_WIDTH - _LABEL_PADDING)
    return [box, _centred((x, y), _first_lines(lines, 2), name, _INK)]


def _columns(left: float) -> tuple[float, float, float]:
    """Return the centres of a head, of an entity on the way, and of a tail, in a panel that starts here."""
    return left + _NODE_WIDTH / 2, left + _PANEL_WIDTH / 2, left + _PANEL_WIDTH - _NODE_WIDTH / 2


def _draw_fact(left: float, y: float, fact: Fact, is_predicted: bool) -> list[Shape]:
    """Draw a fact, in display names, straight across a panel."""
    head_x, middle_x, tail_x = _columns(left)
    colour = _PREDICTED if is_predicted else _KNOWN
    start = head_x + _NODE_WIDTH / 2
    stop = tail_x - _NODE_WIDTH / 2
    below = y + _FONT_SIZE / 2
    above = y - _FONT_SIZE / 2
    return [
        *_node(head_x, y, fact.head),
        *_node(tail_x, y, fact.tail),
        Arrow([(start, below), (stop, below)], colour, is_dashed=is_predicted),
        _relation((middle_x, above), fact.relation, stop - start, 1, colour),
    ]


def _draw_step(route: list[Point], is_forward: bool, relation: str, x: float, room: float) -> list[Shape]:
    """Draw one step of a path, with its relation above the lowest stretch of its route."""
    lowest = max(y for _, y in route)
    arrow = Arrow(route if is_forward else route[::-1], _INK)
    return [arrow, _relation((x, lowest - _NODE_HEIGHT / 2), relation, room, 2, _INK)]


def _draw_path(left: float, y: float, steps: Sequence[Fact], forwards: Sequence[bool]) -> list[Shape]:
    """Draw a path of one or two steps, in display names, below the fact that stands at this height."""
    head_x, middle_x, tail_x = _columns(left)
    high = y + _NODE_HEIGHT / 2
    low = y + _PATH_DROP
    if len(steps) == 1:
        route = [(head_x, high), (head_x, low), (tail_x, low), (tail_x, high)]
        return _draw_step(route, forwards[0], steps[0].relation, middle_x, tail_x - head_x - _GAP)
    start = head_x - _STEP_OUTSET
    stop = tail_x + _STEP_OUTSET
    down = [(start, high), (start, low), (middle_x - _NODE_WIDTH / 2, low)]
    up = [(middle_x + _NODE_WIDTH / 2, low), (stop, low), (stop, high)]
    inset = (_STEP_WIDTH + _GAP) / 2
    shapes = _draw_step(down, forwards[0], steps[0].relation, start + inset, _STEP_WIDTH)
    shapes += _draw_step(up, forwards[1], steps[1].relation, stop - inset, _STEP_WIDTH)
    return shapes + _node(middle_x, low, steps[0].tail if forwards[0] else steps[0].head)


def _draw_paths(why: Reasoning, left: float, top: float) -> tuple[list[Shape], float]:
    """Return the paths, those of the parts first, each over a similar known case. Also return where they end."""
    fact = why.names[why.fact]
    if not why.paths:
        height = _NODE_HEIGHT + _GAP
        return _draw_fact(left, top + height / 2, fact, not why.known), top + height + _GAP / 2
    of_parts = [part.facts for part in why.reasons]
    paths = sorted(why.paths, key=lambda path: path.facts not in of_parts)
    shapes: list[Shape] = []
    for path in paths[:_MAX_PATHS]:
        cases = [(f"A path that holds in {path.hits:,} of {path.trials:,} cases", fact, path.facts, not why.known)]
        for support in path.supports[:1]:
            cases.append(("A similar known case", why.names[support.fact], support.path, False))
        for caption, shown, steps, is_predicted in cases:
            y = top + _NODE_HEIGHT + _GAP / 2
            shapes.append(_paragraph(left, top, caption, _PANEL_WIDTH, _FAINT))
            shapes += _draw_fact(left, y, shown, is_predicted)
            shapes += _draw_path(left, y, [why.names[step] for step in steps], path.forwards)
            top += _CASE_HEIGHT
    return shapes, top


def _bars(why: Reasoning) -> list[Bar]:
    """Return a bar for each part but the last, which is the baseline."""
    weights = [part.weight if math.isfinite(part.weight) else 0.0 for part in why.parts[:-1]]
    lowest = min(0, *weights)
    highest = max(0, *weights)
    span = (highest - lowest) or 1
    colours = [_FOR if part.weight > 0 else _AGAINST for part in why.reasons] + [_NEUTRAL]
    return [
        Bar((min(0, weight) - lowest) / span, abs(weight) / span, colour)
        for weight, colour in zip(weights, colours, strict=True)
    ]


def _draw_parts(why: Reasoning, top: float) -> tuple[list[Shape], float]:
    """Return the bars with their weights and sentences, and where they end."""
    weight_x = _MARGIN + _BAR_WIDTH + _WEIGHT_WIDTH
    sentence_x = weight_x + _LABEL_PADDING
    shapes: list[Shape] = []
    for part, bar in itertools.zip_longest(why.parts, _bars(why)):
        if bar is not None:
            width = max(1, _BAR_WIDTH * bar.length)
            shapes.append(Box(_MARGIN + _BAR_WIDTH * bar.start, top + 2, width, _FONT_SIZE, bar.colour))
        weight = Text(weight_x, top + _FONT_SIZE, [f"{part.weight:+.2f}"], anchor="end")
        sentence = _paragraph(sentence_x, top, part.text, _MARGIN + _PANEL_WIDTH - sentence_x)
        shapes += [weight, sentence]
        top += sentence.height + _GAP
    for remark in why.remarks():
        sentence = _paragraph(_MARGIN, top + _GAP / 2, remark, _PANEL_WIDTH)
        shapes.append(sentence)
        top += sentence.height + _GAP
    return shapes, top


def draw(why: Reasoning) -> str:
    """Return the picture as SVG: the parts as bars on the left, and the paths on the right."""
    width = 2 * (_PANEL_WIDTH + 2 * _MARGIN)
    words = " ".join(filter(None, [why.title, why.verdict]))
    heading = _paragraph(_MARGIN, _LABEL_PADDING, words, _BOLD_ROOM * width, is_bold=True)
    top = _LABEL_PADDING + heading.height + _MARGIN
    parts, end_of_parts = _draw_parts(why, top)
    paths, end_of_paths = _draw_paths(why, _PANEL_WIDTH + 3 * _MARGIN, top)
    height = max(end_of_parts, end_of_paths) + _GAP
    shapes = [heading, *parts, *paths]
    return fill_template("picture.svg", shapes=shapes, width=width, height=height, font_size=_FONT_SIZE)


def page(why: Reasoning) -> str:
    """Return the parts and the paths as HTML. They stand side by side where the page is wide enough."""
    rim = 2  # Room for the outlines of the boxes.
    shapes, height = _draw_paths(why, rim, 0)
    return fill_template(
        "explanation.html",
        title=why.title,
        verdict=why.verdict,
        parts=itertools.zip_longest(why.parts, _bars(why)),
        remarks=why.remarks(),
        shapes=shapes,
        width=_PANEL_WIDTH + 2 * rim,
        height=height,
        font_size=_FONT_SIZE,
    )
