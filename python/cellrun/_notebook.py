"""Shows a sandbox's results in a notebook, without letting them run scripts there.

A notebook trusts its kernel's HTML, and a script in its page can run code on the notebook's
machine. So HTML that might hold a script goes into a frame that cannot reach the page.
"""

import base64
import html
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellrun._results import Result

# The tags and attributes of tables and formatted text. The grammar is stricter than a browser's,
# so that the two cannot disagree on where a tag ends.
_PASSIVE_TAG = re.compile(
    r"""</?(?:b|blockquote|br|caption|code|col|colgroup|dd|del|details|div|dl|dt|em|h[1-6]|hr|i|li
        |ol|p|pre|s|small|span|strong|style|sub|summary|sup|table|tbody|td|tfoot|th|thead|tr|u|ul)
    (?:[ ]+(?:align|border|class|colspan|halign|id|rowspan|scoped|style|title|type|valign)
        (?:=(?:"[^"<>]*"|'[^'<>]*'|\w+))?)*
    [ ]*/?>""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# Matches the `]` of a Markdown link whose address has a scheme, such as `javascript:`, or has an
# entity that could spell one. Web addresses, mail addresses and inline images do not match.
_ACTIVE_LINK = re.compile(
    r"\](?=[(:][\s>]*(?!https?:|mailto:|data:image/(?:gif|jpeg|png|webp)[;,])[^\s>/)\]]*[:&])",
    re.IGNORECASE | re.ASCII,
)
_PASSIVE_EXTRAS = re.compile(r"image/(gif|webp)|application/vnd\.plotly\.v1\+json")


def result_bundle(result: "Result") -> dict[str, Any]:
    """Returns a result's formats by MIME type, as Jupyter wants them."""
    bundle = {kind: v for kind, v in result.extra.items() if _PASSIVE_EXTRAS.fullmatch(kind)}
    bundle["text/plain"] = repr(result) if result.text is None else result.text
    if result.html is not None or result.svg is not None:
        bundle["text/html"] = result_html(result)
    if result.markdown is not None:
        bundle["text/markdown"] = _passive_markdown(result.markdown)
    if result.latex is not None:
        bundle["text/latex"] = result.latex
    for kind, image in (("image/png", result.png), ("image/jpeg", result.jpeg)):
        if image is not None:
            bundle[kind] = base64.b64encode(image).decode()
    return bundle


def result_html(result: "Result") -> str:
    if result.html is not None:
        return result.html if _is_passive(result.html) else _frame(result.html)
    svg = None if result.svg is None else result.svg.encode(errors="replace")
    for kind, image in (("svg+xml", svg), ("png", result.png), ("jpeg", result.jpeg)):
        if image is not None:
            return f'<img src="data:image/{kind};base64,{base64.b64encode(image).decode()}">'
    return text_html(repr(result) if result.text is None else result.text)


def text_html(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


def _is_passive(markup: str) -> bool:
    return "<" not in _PASSIVE_TAG.sub("", markup)


def _passive_markdown(markdown: str) -> str:
    """Returns Markdown in which tags and links that could run a script are plain text."""
    if not _is_passive(markdown):
        markdown = markdown.replace("<", "&lt;")
    return _ACTIVE_LINK.sub("&#93;", markdown)


def _frame(markup: str) -> str:
    # `<` is escaped too, as an earlier result may have left a <style> open for "</style>" to end.
    document = html.escape(markup)
    style = "width: 100%; height: 480px; border: 0; resize: vertical; background: white"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{document}"></iframe>'
