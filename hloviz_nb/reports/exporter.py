"""The nbconvert exporter behind ``hloviz report`` and ``jupyter nbconvert --to hloviz``."""

from __future__ import annotations

import contextlib
import copy
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jinja2
import traitlets
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import InvalidNotebook, IPythonRenderer, MarkdownWithMath

from ..printable import printable
from ..render.page import runtime_elements
from .formulas import Formulas
from .offline import CONTENT_SECURITY_POLICY, without_requests
from .views import embed_views

_TEMPLATE = Path(__file__).with_name("report.html.j2")


class HlovizExporter(HTMLExporter):
    """One HTML file in which every view works with no kernel and no network."""

    export_from_notebook = "HTML with HLO views"

    source = traitlets.Bool(True, help="Keep the lines of Python that views embed.").tag(
        config=True
    )

    def __init__(self, config: Any = None, **options: Any) -> None:
        template = _TEMPLATE.read_text(encoding="utf-8")
        super().__init__(config, **{"raw_template": template, "embed_images": True, **options})

    def from_notebook_node(  # type: ignore[override]
        self, nb: Any, resources: dict[str, Any] | None = None, **kw: Any
    ) -> tuple[str, dict[str, Any]]:
        notebook = copy.deepcopy(nb)
        # Preprocess before embedding the views, since a preprocessor may run the notebook.
        notebook, resources = super()._preprocess(notebook, self._init_resources(resources))
        warnings: list[str] = []
        self._formulas = Formulas(warnings.append)
        has_views = embed_views(notebook, warnings.append, source=self.source) > 0
        resources["hloviz"] = {
            "policy": CONTENT_SECURITY_POLICY,
            "runtime": runtime_elements() if has_views else "",
        }
        page, resources = super().from_notebook_node(notebook, resources, **kw)
        page = without_requests(page, warnings.append)
        for warning in dict.fromkeys(warnings):
            # Not to `self.log`, which can lead nowhere.
            print(printable(warning), file=sys.stderr)
        return page, resources

    def _preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        # `from_notebook_node` has already run the preprocessors.
        return nb, resources

    def default_filters(self) -> Any:
        yield from super().default_filters()
        yield "latex_output", lambda text: self._formulas.in_text(text)

    @jinja2.pass_context
    def markdown2html(self, context: Any, source: str) -> str:
        renderer = _Renderer(
            self._formulas,
            escape=False,
            attachments=context.get("cell", {}).get("attachments", {}),
            embed_images=self.embed_images,
            path=context.get("resources", {}).get("metadata", {}).get("path", ""),
            anchor_link_text=self.anchor_link_text,
            exclude_anchor_links=self.exclude_anchor_links,
        )
        return MarkdownWithMath(renderer=renderer).render(source)


class _Renderer(IPythonRenderer):
    """Converts formulas, and finds pictures as Jupyter does.

    A picture that is missing is left for ``without_requests``.
    """

    def __init__(self, formulas: Formulas, **options: Any) -> None:
        super().__init__(**options)
        self._formulas = formulas

    def inline_math(self, body: str) -> str:
        return self._formulas.to_mathml(body, "inline")

    def block_math(self, body: str) -> str:
        return self._formulas.to_mathml(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(f"\\begin{{{name}}}{body}\\end{{{name}}}")

    def block_mermaidjs(self, code: str) -> str:
        """The diagram's source, since the script that draws it is on a CDN."""
        return self.block_code(code, "text")

    def _embed_image_or_attachment(self, src: str) -> str:
        for address in (src, unquote(src)):
            with contextlib.suppress(InvalidNotebook, StopIteration):
                if (embedded := super()._embed_image_or_attachment(address)) != address:
                    return embedded
        return src

    def _src_to_base64(self, src: str) -> str | None:
        files = (name for name in (src, unquote(src)) if os.path.isfile(Path(self.path, name)))
        return next(map(super()._src_to_base64, files), None)
