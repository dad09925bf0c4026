"""The viewer builds a box for each call only on demand, since there can be 2 ** 60 of them."""

import pytest
from playwright.sync_api import expect
from support.nesting import nested

from hloviz_nb import load_hlo


@pytest.mark.parametrize("kinds", [["call", "while", "conditional", "async"], ["fusion"]], ids=len)
def test_deeply_nested_calls(open_page, kinds):
    viewer = open_page(load_hlo(nested(kinds, 40, is_scheduled=True)))
    colours = viewer.root.get_by_label("Colour by")
    for n in range(colours.locator("option").count()):
        colours.select_option(index=n)
        viewer.click("Open one level")
    viewer.search("opcode:sine")
    expect(viewer.details).to_contain_text("sine")
    for tab in viewer.root.get_by_role("tab").all_inner_texts():
        viewer.tab(tab.split()[0])
