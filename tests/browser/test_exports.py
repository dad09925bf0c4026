"""What leaves the viewer: downloads, and pictures that Python draws of the same scene."""

import json
import re
import struct
import xml.etree.ElementTree as ET

import pytest
from playwright.sync_api import expect
from support.helpers import FIXTURES, clusters_in, documents_in, program_of
from support.viewer import Viewer

from hloviz_nb import load_hlo

VIEWERS_GRAPH = """root => {
  const ported = "text:not(.hv-weight, .hv-hint)";
  const label = n => [...n.querySelectorAll(ported)].map(t => t.textContent);
  const hex = n => "#" + getComputedStyle(n.querySelector(".hv-face")).fill.match(/[\\d.]+/g)
    .map(c => Math.round(c > 1 ? c : c * 255).toString(16).padStart(2, "0")).join("");
  const all = [...root.querySelectorAll("[data-node]")];
  return {
    nodes: all.filter(n => n.ariaExpanded !== "true").map(n => [label(n), hex(n)]),
    clusters: all.filter(n => n.ariaExpanded === "true").map(label),
    edges: [...root.querySelectorAll("[data-from]")].map(e => e.textContent),
  };
}"""


def spans(label):
    fonts = ET.fromstring(label[1:-1]).iter("font")
    return ["".join(font.itertext()).replace("\\\\", "\\") for font in fonts]


def same_text(ours, theirs):
    """Each cuts long text in its own way."""
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(a == b or "…" in a + b for a, b in pairs)


@pytest.mark.parametrize(
    ("source", "view"),
    [
        ("mlp_step", {}),
        ("scan_rnn", {"depth": 2, "layouts": False}),
        ("mixed_bag", {"stage": "lowered", "depth": 2}),
        ("gpt_2", {"depth": 2, "metadata": False}),
        ("control_flow.hlo", {"depth": 3}),
        ("control_flow.hlo", {"computation": "yes"}),
    ],
)
def test_to_dot_is_the_viewers_graph(open_page, source, view):
    program = load_hlo(FIXTURES / source) if ".hlo" in source else program_of(source)
    shown = open_page(program, size=(1600, 1600), **view).root.evaluate(VIEWERS_GRAPH)
    dot = program.to_dot(**view)
    clusters = clusters_in(dot)
    headers = sorted(spans(cluster.get("label")) for cluster in clusters)
    assert all(same_text(*pair) for pair in zip(headers, sorted(shown["clusters"]), strict=True))
    assert sorted(e.get("headlabel") or "" for e in dot.get_edges()) == sorted(shown["edges"])

    unmatched = shown["nodes"]
    for node in (node for graph in (dot, *clusters) for node in graph.get_nodes()):
        text, colour = spans(node.get("label")), node.get("fillcolor")
        alike = [n for n in unmatched if n[1] == colour and same_text(text, n[0])]
        assert alike, text
        unmatched.remove(max(alike, key=lambda n: len(set(n[0]) & set(text))))
    assert unmatched == []


def test_downloading_pictures_and_text(open_page, tmp_path):
    program = load_hlo(FIXTURES / "control_flow.hlo")
    view = open_page(program)
    view.press("loop")
    path = view.download("Graph as SVG", tmp_path)
    svg = ET.parse(path).getroot()
    assert path.name == "flow.lowered.svg"
    assert {"divide", "negate"} <= {text.text for text in svg.iterfind(".//{*}text")}
    assert all(re.match(r"rgba?\(|#", rect.get("fill")) for rect in svg.iterfind(".//{*}rect"))

    png = view.download("Graph as PNG", tmp_path).read_bytes()
    assert struct.unpack(">II", png[16:24]) == (
        2 * int(svg.get("width")),
        2 * int(svg.get("height")),
    )

    view.set_toggles(layouts=False, extra_attributes=False)
    text = view.download("Text", tmp_path).read_text()
    assert text == program.text(layouts=False, extra_attributes=False)


def test_a_downloaded_page_opens_as_it_was_left(notebook, offline, tmp_path):
    view = Viewer(
        notebook.show(
            "import workloads, hloviz_nb; f, args = workloads.gpt(2)\n"
            "hloviz_nb.show_hlo(f, *args, stage='lowered')"
        )
    )
    view.set_toggles(layouts=False)
    view.press("layer_1", "Shift+Enter")
    view.press("layer_1/attn")
    view.press("layer_1/attn", " ")
    view.click("Zoom in")
    path = view.download("Whole page as HTML", tmp_path)
    assert '"/' not in json.dumps(documents_in(path.read_text()))

    def place(viewer):
        box, canvas = viewer.node("layer_1/attn").bounding_box(), viewer.canvas.bounding_box()
        return box["x"] - canvas["x"], box["y"] - canvas["y"], box["width"]

    size = view.root.bounding_box()
    offline.set_viewport_size({"width": int(size["width"]) - 2, "height": int(size["height"]) - 2})
    offline.goto(path.as_uri())
    again = Viewer(offline.locator(".hloviz"))
    expect(again.checkbox("Layouts")).not_to_be_checked()
    assert sorted(again.nodes()) == sorted(view.nodes())
    assert again.details.inner_text() == view.details.inner_text()
    assert place(again) == pytest.approx(place(view), abs=2)

    again.tab("Text")
    offline.goto(again.download("Whole page as HTML", tmp_path / "again").as_uri())
    expect(offline.get_by_role("tab", name="Text")).to_have_attribute("aria-selected", "true")
