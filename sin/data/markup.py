"""HTML, as the text that a reader sees."""

import re

from selectolax.lexbor import LexborHTMLParser

_BLOCKS = "p div br hr li tr h1 h2 h3 h4 h5 h6 blockquote pre table section article header footer"
_INLINE = "a b i u em strong span font code img ul ol td th body html center small sub sup"
_NAMES = "|".join(f"{_BLOCKS} {_INLINE} head meta style".split())
_OPENING = re.compile(rf"\s*<(?:!doctype html|\?xml|!--|(?:{_NAMES})[\s/>])", re.IGNORECASE)
_MARKUP = re.compile(rf"</(?:{_NAMES})>|<br\s*/?>|&nbsp;", re.IGNORECASE)
_INVISIBLE_TAGS = ["head", "script", "style", "template", "noscript"]
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
# Each of these takes all the rest of a page for its content, unless it is closed.
_ENCLOSING = "script|style|template|noscript|noembed|noframes|iframe|title|textarea"
_START = re.compile(rf"<(!--|(?:{_ENCLOSING})(?=[\s/>]))", re.IGNORECASE)
_END = re.compile(rf"-->|</({_ENCLOSING})(?=[\s/>])", re.IGNORECASE)
_CODE = re.compile(r"<!--.*?(?:-->|$)|<(script|style)[\s>].*?(?:</\1\s*>|$)", re.I | re.DOTALL)
_TABLE_TAG = re.compile(r"<t[dhr]\b", re.IGNORECASE)
_MOST_TAGS = 4000  # parsed at once, since that takes time in the square of their depth
_PIECE = re.compile(rf"(?:<?[^<]*){{1,{_MOST_TAGS}}}")
_LINE, _CELL = "\ue000", " "  # put in before white space is folded


def is_html(text: str) -> bool:
    """Tell whether a text begins with a tag or has several, and does not just mention one."""
    if "<" not in text:
        return False
    marks = _MARKUP.finditer(text)
    return bool(next(marks, None) and (_OPENING.match(text) or next(marks, None)))


def visible_text(text: str) -> str:
    """Return the visible text of HTML. Any other text is returned unchanged."""
    if not is_html(text):
        return text
    text = _escape_unclosed(text)
    if text.count("<") <= _MOST_TAGS:
        return _parsed(text)
    # A piece must not begin within code, and one that begins within a table loses its cells.
    pieces = _PIECE.findall(_TABLE_TAG.sub(r" \g<0>", _CODE.sub("", text)))
    return "\n".join(filter(None, map(_parsed, pieces)))


def _escape_unclosed(text: str) -> str:
    """Turn into text each tag that would hide the rest of the page because it is never closed."""
    ends = {(end[1] or "!--").lower(): end.start() for end in _END.finditer(text)}
    return _START.sub(
        lambda tag: tag[0] if tag.start() < ends.get(tag[1].lower(), 0) else f"&lt;{tag[1]}", text
    )


def _parsed(html: str) -> str:
    page = LexborHTMLParser(html)
    page.strip_tags(_INVISIBLE_TAGS)
    for node in reversed(page.css("body :is([hidden], [style])")):  # inner ones first
        if "hidden" in node.attributes or _HIDING.search(node.attributes.get("style") or ""):
            node.decompose()
    for mark, tags in ((_LINE, _BLOCKS.split()), (_CELL, ["td", "th"])):
        for node in page.css(", ".join(tags)):
            node.insert_before(mark)
            node.insert_after(mark)
    lines = (" ".join(line.split()) for line in (page.text() or "").split(_LINE))
    return "\n".join(filter(None, lines))
