"""Sphinx's settings. Neither the build nor the pages read anything from the network."""

import re

from docutils import nodes
from latex2mathml.converter import convert

import skda

project = "skda"
copyright = "The skda developers"
release = skda.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
smartquotes = False
toc_object_entries_show_parents = "hide"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": "benchmarks",
    "within_subsection_order": "FileNameSortKey",
    "run_stale_examples": True,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skda"
html_show_sourcelink = False
html_math_renderer = "mathml"


def skip_scikit_learn_methods(app, what, name, obj, skip, options):
    """Leave out the inherited methods whose text links into scikit-learn's own site."""
    return True if re.fullmatch(r"set_\w+_request|get_metadata_routing|set_output", name) else None


def escape_names_in_shapes(app, what, name, obj, options, lines):
    """Keep reStructuredText from taking the name in "(n_features_in_,)" for a link."""
    lines[:] = [
        re.sub(r"_(?=[,)])", r"\\_", line) if "of shape" in line else line for line in lines
    ]


def write_mathml(translator, node):
    """Write a formula as MathML, which browsers draw without a script."""
    if isinstance(node, nodes.math_block):
        formula = convert(node.astext(), display="block")
        translator.body.append(f'<p style="overflow: auto hidden">{formula}</p>')
    else:
        translator.body.append(convert(node.astext()))
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("autodoc-process-docstring", escape_names_in_shapes)
    app.connect("autodoc-skip-member", skip_scikit_learn_methods)
