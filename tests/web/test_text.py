"""What the browser cannot judge: how notation is written. tests/render compares the rest with Chromium."""

import pytest
from selectolax.lexbor import LexborHTMLParser

from hostwise._web.text import visible_lines


@pytest.mark.parametrize(
    ("html", "lines"),
    [
        ("10<sup>6</sup> l, 2<sup>−3</sup>, x<sup>n+1</sup>, x<sup>2</sup>y", ["10^6 l, 2^−3, x^(n+1), x^(2)y"]),
        ("1<sup>st</sup> Acme<sup>®</sup> fact<sup><a href=#a>[1]</a></sup>", ["1st Acme® fact[1]"]),
        ("H<sub>2</sub>O x<sub>i</sub> 2<sup>2<sup>n</sup></sup>", ["H₂O x_i 2^(2^n)"]),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", ["1/(x^2)"]),
        ("<svg><defs><text>no</text></defs><text>a</text><text>b</text></svg>", ["a b"]),
        ("<del>20</del> 15", ["~~20~~ 15"]),
        ("<input value=3><input type=password value=no><select><option>S<option>M</select>", ["3", "S", "M"]),
        ("<details><summary>closed</summary>but it opens</details>", ["closed", "but it opens"]),
        ("a<iframe srcdoc='<p>framed'></iframe>b", ["a", "framed", "b"]),
        ("<p><template shadowrootmode=open>(<slot></slot>)</template>in</p>", ["(in)"]),
        pytest.param("<span>" * 3000 + "deep", ["deep"], id="deep"),
    ],
)
def test_lines_keep_what_only_style_says_and_the_node_is_unchanged(html, lines):
    body = LexborHTMLParser(html).body
    before = body.html
    assert (visible_lines(body), body.html) == (lines, before)


def test_the_sources_layout_makes_no_difference():
    tight = "<table><tr><td>Hat</td><td><b>12</b> EUR</td></tr></table><p>In stock</p>"
    loose = "<table id=b>\n<td>\n Hat\n<td><span>1</span><!-- c -->2\n&nbsp;EUR</table>\n<div>In\r\nstock</div>"
    assert [visible_lines(LexborHTMLParser(html).body) for html in (tight, loose)] == [["Hat 12 EUR", "In stock"]] * 2


def test_a_node_is_seen_as_it_stands_in_its_page():
    html = "<title>Shop</title><p hidden><b>no</b></p><pre><i>a\nb</i></pre><script>1</script><s>9</s><table><td>c"
    document = LexborHTMLParser(html)
    lines = {tag: visible_lines(document.css_first(tag)) for tag in ("title", "p", "b", "i", "script", "s", "td")}
    assert lines == {"title": ["Shop"], "p": [], "b": [], "i": ["a", "b"], "script": [], "s": ["~~9~~"], "td": ["c"]}
