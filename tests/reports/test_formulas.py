import html

import pytest
from bs4 import BeautifulSoup
from latex2mathml.converter import convert

from hloviz_nb.reports.formulas import Formulas


def typeset(latex):
    """Fails on a warning."""
    return BeautifulSoup(Formulas(pytest.fail).to_mathml(latex, "block"), "html.parser")


def cells(latex):
    return [[cell.text for cell in row("mtd")] for row in typeset(latex)("mtr")]


def environment(name, body):
    return rf"\begin{{{name}}}{body}\end{{{name}}}"


@pytest.mark.parametrize(
    "latex",
    [
        r"a < b > c \le \alpha \& d",
        r"\sum_{i=0}^{n} \frac{\sqrt[3]{x_i^2}}{\binom{n}{k}} \quad \lim_{x \to 0} \int_0^1",
        r"\left( \begin{array}{c|r} 1 & 2 \\ \hline 3 & 4 \end{array} \right)",
        r"\begin{split} a &= b \\ c &= \begin{cases} 1 & \text{if } x \end{cases} \end{split}",
        r"\mathbb{R} \mathbf{v} \hat{y} \underbrace{x}_{n} \overline{z} \boxed{1} \phantom{x}",
        r"\color{red} x \Large y \big( \displaystyle z \hspace{1em} \xrightarrow{f} \not= \strut",
    ],
)
def test_a_formula_loses_nothing_to_the_sanitiser(latex):
    def elements(soup):
        found = (e for e in soup.find_all() if e.name != "mrow")
        return [(e.name, {k: v for k, v in e.attrs.items() if k != "class"}) for e in found]

    unsanitised = BeautifulSoup(convert(latex, display="block"), "html.parser")
    assert elements(typeset(latex)) == elements(unsanitised)
    assert typeset(latex).text == unsanitised.text


@pytest.mark.parametrize(
    "name",
    [
        "aligned",
        "align",
        "align*",
        "flalign",
        "split",
        "cases",
        "dcases",
        "matrix",
        "pmatrix",
        "bmatrix",
        "Bmatrix",
        "vmatrix",
    ],
)
def test_environments_of_two_columns(name):
    body = r"[a] &= b \label{one} \\[2pt] c &= d % a comment & more" + "\n"
    assert cells(environment(name, body)) == [["[a]", "=b"], ["c", "=d"]]


@pytest.mark.parametrize("name", ["gather", "gather*", "gathered", "multline", "equation*"])
def test_environments_of_one_column(name):
    assert cells(environment(name, r"{c} = b \nonumber \\ d")) == [["c=b"], ["d"]]


@pytest.mark.parametrize(
    ("latex", "expected"),
    [
        (environment("eqnarray*", r"a &=& b \\ c &<& d"), [["a", "=", "b"], ["c", "<", "d"]]),
        (environment("alignat", r"{2} a &= b & c &= d"), [["a", "=b", "c", "=d"]]),
        (environment("aligned", r"[t] a &= b \tag{7}"), [["a", "=b(7)"]]),
        (environment("bmatrix", r"1 & 2 \\ 3 & "), [["1", "2"], ["3", ""]]),
        (r"a = b \\ c = d", [["a=b"], ["c=d"]]),
    ],
)
def test_other_tables(latex, expected):
    assert cells(latex) == expected


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"\operatorname*{arg\,max} \arg x", "argmaxargx"),
        (r"\left< x \right> \biggr\rvert \big\{", "⟨x⟩|{"),
        (r"\text{a\_b$x$}", "a_bx"),
    ],
)
def test_commands_that_the_converter_lacks(latex, text):
    assert typeset(latex).text == text


def test_the_lines_of_a_table():
    table = typeset(environment("array", r"{cc|c} 1 & 2 & 3 \\ \hline 4 & 5 & 6"))
    assert [part.text for part in table(class_="line-after")] == ["123", "2", "5"]


def test_fonts_are_characters_of_their_own():
    text = typeset(r"\boldsymbol\theta \mathbf{Ax} \mathcal L \mathbb E \mathfrak{gR}").text
    assert text == "𝜽𝐀𝐱ℒ𝔼𝔤ℜ"


def test_a_macro_holds_in_later_formulas():
    formulas = Formulas(pytest.fail)
    formulas.to_mathml(r"\newcommand{\twice}[1]{#1 + #1}", "inline")
    assert BeautifulSoup(formulas.to_mathml(r"\twice{y}", "inline"), "html.parser").text == "y+y"


def test_an_output_is_text_with_formulas_in_it():
    page = BeautifulSoup(Formulas(pytest.fail).in_text(r"<a> $x$ is \[y\]"), "html.parser")
    assert page.text == "<a> x is y"
    assert [math["display"] for math in page("math")] == ["inline", "block"]


@pytest.mark.parametrize("latex", [r"\frac{", r"\unheardof<x", environment("tikzcd", "a & b")])
def test_what_cannot_be_typeset_is_shown_as_its_source(latex):
    warnings = []
    shown = Formulas(warnings.append).to_mathml(latex, "inline")
    assert shown == f"<code>{html.escape(latex)}</code>"
    assert len(warnings) == 1


@pytest.mark.parametrize("text", ["<img/src=x/onerror=alert(1)>", "<script>1</script>", "a<b"])
def test_text_stays_text(text):
    assert typeset(rf"\text{{{text}}}").text == text


def test_links_are_dropped():
    assert typeset(r"\href{javascript:alert(1)}{x}")(href=True) == []
