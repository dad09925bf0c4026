"""The examples in the manual, and the names that they take for granted."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]

PRELUDE = """\
%load_ext hloviz_nb
import jax, jax.numpy as jnp
from hloviz_nb import *
x = y = w = params = batch = jnp.ones((64, 64))
f = step = predict = lambda x, w: jnp.sin(jnp.exp(x @ w))
old, new = jax.lax.sin, jax.lax.cos
"""


def examples(language):
    """Each block, with its page's name."""
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [(page.name, code) for page in PAGES for code in pattern.findall(page.read_text())]
