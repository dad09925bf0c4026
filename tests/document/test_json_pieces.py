"""The pieces of a document's JSON, against the standard library's whole."""

import json
import weakref

import pytest

from hloviz_nb.document.json_pieces import json_pieces, later, written


@pytest.mark.parametrize("length", [0, 1, 2000, 2001, 4000, 5000])
def test_the_pieces_make_up_the_whole(length):
    column = [[n, f"a],{n}"] for n in range(length)]
    document = {"programs": [{"stages": [{"hlo": {"instructions": {"operands": column}}}, {}]}]}
    pieces = list(json_pieces(document))
    assert json.loads("".join(pieces)) == document
    assert json.loads("".join(json_pieces(written(column)))) == column
    assert max(piece.count("a],") for piece in pieces) <= 2000


def test_a_part_is_let_go_before_the_next_is_made():
    class Part(list):
        pass

    made = []

    def make():
        part = Part(earlier() is None for earlier in made)
        made.append(weakref.ref(part))
        return part

    stage = {"hlo": later(make), "cost": later(make), "memory": later(make)}
    assert made == []
    assert json.loads("".join(json_pieces(stage))) == {
        "hlo": [],
        "cost": [True],
        "memory": [True, True],
    }
