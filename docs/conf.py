"""The settings of the manual's site, which `./dev docs` builds with Sphinx."""

import inspect
import re
from typing import Any

from sphinx.application import Sphinx

import ddpstream as ds
from ddpstream._calls import Constructed

project = html_title = "ddpstream"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 4  # The anchors that the pages also have as plain Markdown.
smartquotes = False  # It would turn --flags into dashes.

default_role = "code"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "dict,ndarray,tuple,BaseException",
    "exclude-members": "attach,batch_sampler",
}


def signature_of(
    _app: Sphinx, kind: str, _name: str, thing: Any, _options: Any, signature: str | None, *_: Any
) -> tuple[str, None] | None:
    """A class has one only if users make it, and then that of its `__init__`."""
    if kind != "class" or signature is None:
        return None
    if thing is ds.Stage or not issubclass(thing, (Constructed, ds.Loader)):
        return "", None
    parameters = list(inspect.signature(thing.__init__).parameters.values())[1:]
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters])), None


def add_navigation(_app: Sphinx, page: str, source: list[str]) -> None:
    """The sidebar follows the tables of the front page, which so stays plain Markdown."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        entries = [
            f"{title} <{path}>" for title, path in re.findall(r"\[(.*?)\]\((.*?)\.md\)", section)
        ]
        source[0] += "\n".join(
            ["", "```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```\n"]
        )


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-signature", signature_of)
