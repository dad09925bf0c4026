"""LaTeX as MathML, which browsers draw by themselves. nbconvert would fetch MathJax."""

from __future__ import annotations

import contextlib
import html
import re
import textwrap
import unicodedata
from collections.abc import Callable
from xml.etree.ElementTree import Element, tostring

import nh3
from latex2mathml.converter import Converter
from latex2mathml.symbols_parser import convert_symbol

_MATHML_TAGS = """
    math menclose merror mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow
    ms mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover
"""
_MATHML_ATTRIBUTES = """
    accent accentunder class columnalign columnlines columnspacing depth display displaystyle fence
    form height largeop linebreak linethickness lspace mathbackground mathcolor mathsize mathvariant
    maxsize minsize movablelimits notation rowlines rowspacing rspace scriptlevel separator stretchy
    style symmetric voffset width xmlns
"""

_ALIGNED = r"(?:aligned|align|flalign|alignat|alignedat)\*?"
_CENTRED = r"(?:gather|gathered|multline|multlined|equation|displaymath)\*?"
# Patterns for what Jupyter's MathJax takes and the converter does not, and what to write instead.
# Like Jupyter, a report numbers only the equations that have a \tag.
_REWRITES = {
    r"(?<!\\)%.*": "",
    r"(?<=at\})\s*\{\d+\}|(?<=at\*\})\s*\{\d+\}|(?<=ed\})\[[tbc]\]": "",
    rf"\\(begin|end)\s*\{{{_ALIGNED}\}}": r"\\\1{align*}",
    rf"\\(begin|end)\s*\{{{_CENTRED}\}}": r"\\\1{displaylines}",
    r"\\begin\s*\{eqnarray\*?\}": r"\\begin{displaylines}{rcl}",
    r"\\end\s*\{eqnarray\*?\}": r"\\end{displaylines}",
    r"\\(begin|end)\s*\{dcases\*?\}": r"\\\1{cases}",
    r"\\(begin|end)\s*\{subarray\}": r"\\\1{array}",
    # The converter takes a first group for the columns, and drops a last row that ends empty.
    r"\\begin\{(?:align\*|split|cases|\w*matrix|displaylines(?!\}\{rcl))\}": r"\g<0>{}",
    r"&(?=\s*\\end\b)": "&{}",
    r"\\\\\*?\[\s*-?[\d.]+\s*[a-z]{2}\s*\]": r"\\\\",
    r"\\label\s*\{[^{}]*\}|\\(?:nonumber|notag)\b": "",
    r"\\tag\b": r"\\qquad\\tag",
    r"\\(?:text|textrm|mbox)(?=\s*\{[^{}]*\$)": r"\\hbox",
    r"\\(?:renew|provide)command\b\*?|\\newcommand\*": r"\\newcommand",
    r"\\DeclareMathOperator\*": r"\\DeclareMathOperator",
    r"\\arg(?![a-zA-Z])": r"\\operatorname{arg}",
    r"\\operatorname\*?(?=\s*\{[^{}]*\\)": r"\\mathrm",
    r"\\mathrm\s*\{(\w)\}": r"\\mathrm{{\1}}",
    r"\\([bB]igg?)[lrm]\b": r"\\\1",
    r"\\left\s*<": r"\\left\\langle ",
    r"\\right\s*>": r"\\right\\rangle ",
}
_UNCONVERTED = re.compile(r"^[&}]$|\\[a-zA-Z]")
_ESCAPED = re.compile(r"\\(?=[_%&#$])")
_FORMULA = re.compile(
    r"(?<!\\)(?:\$\$(?P<block>.+?)\$\$|\$(?P<inline>.+?)\$"
    r"|\\\[(?P<block2>.+?)\\\]|\\\((?P<inline2>.+?)\\\)"
    r"|(?P<block3>\\begin\{(?P<name>\w+\*?)\}.*?\\end\{(?P=name)\}))",
    re.DOTALL,
)


class Formulas:
    """Converts the formulas of one notebook, in order, since one may define another's macros."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._converter = Converter()
        self._warn = warn

    def to_mathml(self, latex: str, display: str) -> str:
        """Returns the formula as MathML, or its LaTeX as text if it cannot be converted whole."""
        try:
            math = self._convert(latex, display)
        except Exception:  # the converter's errors have no common base class
            excerpt = textwrap.shorten(latex, 70, placeholder=" …")
            self._warn(f"This formula could not be typeset, so it is shown as LaTeX: {excerpt}")
            return f"<code>{html.escape(latex)}</code>"
        # The converter passes links and styles through.
        return nh3.clean(
            tostring(math, encoding="unicode"),
            tags=set(_MATHML_TAGS.split()),
            attributes={"*": set(_MATHML_ATTRIBUTES.split())},
        )

    def in_text(self, text: str) -> str:
        """HTML for an output of LaTeX, which is text with formulas in it."""
        parts, end = [], 0
        for match in _FORMULA.finditer(text):
            kind, latex = next(group for group in match.groupdict().items() if group[1])
            parts += [
                html.escape(text[end : match.start()]),
                self.to_mathml(latex, kind.rstrip("23")),
            ]
            end = match.end()
        return "".join([*parts, html.escape(text[end:])])

    def _convert(self, latex: str, display: str) -> Element:
        for pattern, replacement in _REWRITES.items():
            latex = re.sub(pattern, replacement, latex)
        self._converter.display = display
        math = self._converter.convert_to_element(latex)
        if math.find("mrow/mspace[@linebreak]") is not None:  # browsers break no line there
            math = self._converter.convert_to_element(rf"\displaylines{{{latex}}}")
        for element in math.iter():
            element.text = _text_of(element)
            _add_classes(element)
        return math


def _text_of(element: Element) -> str:
    """The characters to show. Raises ``ValueError`` if the converter passed LaTeX through."""
    text = element.text or ""
    if text.startswith("\\") and (code := convert_symbol(text)):  # as after \big
        return chr(int(code, 16))
    if _UNCONVERTED.search(text):
        raise ValueError(text)
    variant = element.get("mathvariant", "normal")
    return "".join(_in_variant(c, variant) for c in _ESCAPED.sub("", html.unescape(text)))


def _add_classes(element: Element) -> None:
    """Marks for the report's style sheet a name such as ``log``, and the lines of a table."""
    if element.tag == "mi" and len(element.text or "") > 1:
        element.set("class", "word")
    if element.tag == "mtable":
        rows, columns = (element.get(key, "").split() for key in ("rowlines", "columnlines"))
        for parts, lines in [(element, rows), *((row, columns) for row in element)]:
            for part, line in zip(parts, lines, strict=False):
                if line != "none":
                    part.set("class", "line-after")


def _in_variant(character: str, variant: str) -> str:
    """Unicode's bold, script or other form of a character. Chromium ignores ``mathvariant``."""
    letter = re.sub(r"^(?:LATIN|GREEK) | LETTER", "", unicodedata.name(character, ""))
    style = variant.upper().replace("BOLD-", "BOLD ")
    # The commonest, such as the real numbers' R, are older than the mathematical alphabets.
    for prefix in (f"MATHEMATICAL {style}", style.replace("FRAKTUR", "BLACK-LETTER")):
        with contextlib.suppress(KeyError):
            return unicodedata.lookup(f"{prefix} {letter}")
    return character
