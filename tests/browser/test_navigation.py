"""Going back and forward, searching, and the room that a notebook's narrow output leaves."""

import re

import pytest
from lab import ready
from playwright.sync_api import expect
from support.helpers import program_of
from support.viewer import Viewer, inside

NUMBER = re.compile(r"-?[\d.]+(?:e-?\d+)?")


@pytest.fixture
def gpt(open_page):
    return open_page("gpt_2", size=(1000, 600))


def place(viewer):
    """All that a step of the history restores."""
    camera = [pytest.approx(float(n), abs=0.5) for n in NUMBER.findall(viewer.transform())]
    selected = viewer.canvas.locator("[aria-current]").evaluate_all(
        "a => a.map(n => n.dataset.node)"
    )
    return sorted(viewer.nodes()), selected, camera


def is_at(viewer, earlier):
    nodes, selected, camera = place(viewer)
    return (nodes, selected, [number.expected for number in camera]) == earlier


def crumbs(viewer):
    return viewer.root.get_by_role("navigation").get_by_role("button")


def key(viewer, keys):
    viewer.page.keyboard.press(keys)
    ready(viewer.root)


def test_a_breadcrumb_leads_back_to_the_view_as_it_was(gpt):
    gpt.click("Zoom in")
    gpt.press("layer_1", " ")
    before = place(gpt)
    gpt.click("Show alone")
    crumbs(gpt).first.click()
    ready(gpt.root)
    assert is_at(gpt, before)
    assert before[1] == ["layer_1"]


def test_back_and_forward_by_key_and_by_button(gpt):
    length = gpt.page.evaluate("history.length")
    places = [place(gpt)]
    for name in ("layer_1", "layer_1/attn"):
        gpt.press(name, "Shift+Enter")
        places.append(place(gpt))
    gpt.press(gpt.nodes()[3], " ")
    places[-1] = place(gpt)
    gpt.click("Neighbours")
    around = place(gpt)
    for keys, earlier in zip(["Backspace", "Alt+ArrowLeft"], places[:0:-1], strict=True):
        key(gpt, keys)
        assert is_at(gpt, earlier)
    gpt.click("Back")
    assert is_at(gpt, places[0])
    expect(gpt.button("Back")).to_be_disabled()
    gpt.click("Forward")
    key(gpt, "Alt+ArrowRight")
    key(gpt, "Shift+Backspace")
    assert is_at(gpt, around)
    assert gpt.page.evaluate("history.length") == length


def test_there_is_a_way_back_from_a_search(gpt):
    gpt.press("layer_1", "Shift+Enter")
    before = place(gpt)
    gpt.search("opcode:dot")
    key(gpt, "Enter")
    gpt.click("Back")
    assert is_at(gpt, before)


def test_opening_a_level_keeps_the_selection_in_sight(gpt):
    gpt.press("layer_0 (backward)", " ")
    for _ in range(2):
        gpt.click("Open one level")
        assert gpt.is_in_sight("layer_0 (backward)")


def test_close_all_leaves_what_is_outside_the_box_shown_alone(gpt):
    gpt.press("layer_0")
    gpt.press("layer_1", "Shift+Enter")
    gpt.press("layer_1/attn")
    gpt.click("Close all")
    expect(gpt.node("layer_1/attn")).to_have_attribute("aria-expanded", "false")
    crumbs(gpt).first.click()
    expect(gpt.node("layer_0")).to_have_attribute("aria-expanded", "true")


def test_search_finds_what_is_on_screen(gpt):
    for name in ("adam", "layer_1/attn"):
        gpt.search(name)
        expect(gpt.node(name)).to_have_attribute("aria-current", "true")
    gpt.search("OPCODE:dot")
    expect(gpt.details.get_by_role("heading", name="dot", exact=True)).to_be_visible()
    line = re.search(r"workloads\.py:\d+", gpt.canvas.locator("[aria-current]").text_content())[0]
    for query, shown in [(line, line), ("f32[32, 128]", "f32[32,128]")]:
        gpt.search(query)
        expect(gpt.details).to_contain_text(shown)
    gpt.root.get_by_role("searchbox").fill("/(mlp/")
    expect(gpt.root.get_by_text("Invalid expression: missing closing )")).to_be_visible()


def test_a_step_through_the_hits_closes_what_the_last_one_opened(gpt):
    count = len(program_of("gpt_2").module.search("opcode:tanh"))
    gpt.search("opcode:tanh")
    first = gpt.nodes()
    for keys, number in [("Enter", 2), ("Shift+Enter", 1), ("Shift+Enter", count), ("Enter", 1)]:
        key(gpt, keys)
        expect(gpt.root.get_by_text(f"{number} of {count}", exact=True)).to_be_visible()
        assert gpt.is_in_sight(gpt.canvas.locator("[aria-current]").get_attribute("data-node"))
    assert sorted(gpt.nodes()) == sorted(first)


def test_an_expression_that_would_backtrack_for_ever_gets_its_answer(gpt):
    gpt.root.get_by_role("searchbox").fill("/(.*.*)*.*.*.*mlp.*(x+x+)+y/")
    expect(gpt.root.get_by_role("status")).to_contain_text("Nothing found")


def test_a_slow_layout_says_so_and_can_be_cancelled(gpt):
    before = place(gpt)
    gpt.page.evaluate("() => { Worker.prototype.postMessage = () => {}; }")
    gpt.button("Open one level").click()
    expect(gpt.root.get_by_role("status")).to_contain_text("Laying out")
    gpt.click("Cancel")
    assert is_at(gpt, before)


def misplaced_popups(viewer):
    found = []
    for name in ("Download", "More print options", "Computations", None):
        if name:
            viewer.button(name).click()
        else:
            viewer.root.get_by_role("searchbox").fill("")
            viewer.root.get_by_role("searchbox").fill("fusion")
        popup = viewer.root.locator(".hv-popover[style*=left]")
        expect(popup).not_to_be_empty()
        if not inside(popup.bounding_box(), viewer.root.bounding_box()):
            found.append(name)
        viewer.page.keyboard.press("Escape")
    assert viewer.root.get_by_role("searchbox").bounding_box()["width"] > 150
    return found


def test_popups_stay_inside_at_every_width(gpt):
    for width in range(680, 901, 44):
        gpt.page.set_viewport_size({"width": width, "height": 600})
        assert misplaced_popups(gpt) == [], width


def test_and_in_the_live_widget(notebook):
    viewer = Viewer(notebook.show("%hlo (lambda x: x @ x + 1)(__import__('numpy').ones((4, 4)))"))
    for width in range(680, 901, 110):
        viewer.root.evaluate("(root, width) => { root.style.width = `${width}px`; }", width)
        assert misplaced_popups(viewer) == [], width


def test_the_details_never_hide_the_selection(open_page):
    viewer = open_page("scan_rnn", size=(700, 600))
    for name in viewer.nodes():
        viewer.node(name).locator(".hv-title").first.click()
        expect(viewer.details).to_be_visible()
        assert viewer.is_in_sight(name), name
        viewer.click("Fit")
        assert all(map(viewer.is_in_sight, viewer.nodes()))
        viewer.click("Close details")
        viewer.click("Fit")
