"""Sphinx settings. The build needs no network."""

import re

from sphinx_gallery.sorting import ExplicitOrder

import sklinloss

project = "sklinloss"
author = "The sklinloss developers"
copyright = author
version = release = sklinloss.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "benchmarks/tables"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": ExplicitOrder(
        [
            "plot_messy_table.py",
            "plot_monitoring.py",
            "plot_network_analysis.py",
            "plot_sparse_pca.py",
            "plot_sparse_pca_path.py",
            "plot_pipeline.py",
            "plot_breakdown.py",
            "plot_l1_slope.py",
            "plot_linear_loss.py",
            "*",
        ]
    ),
    "backreferences_dir": "generated/backreferences",
    "doc_module": ("sklinloss",),
    "capture_repr": (),
    "show_signature": False,
    "min_reported_time": 30,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["_static"]
html_css_files = ["style.css"]
html_show_sourcelink = False
html_sidebars = {"index": [], "getting_started": [], "contributing": []}
html_theme_options = {
    "header_links_before_dropdown": 6,
    "navbar_align": "left",
    # The pages are short, and code and tables need the width.
    "secondary_sidebar_items": [],
}


def escape_attributes(app, what, name, obj, options, lines):
    """Keep a type such as "shape (n_clusters_,)" from being read as a link."""
    for index, line in enumerate(lines):
        head, colon, kind = line.partition(" : ")
        lines[index] = head + colon + re.sub(r"(?<=\w)_(?=[,)])", r"\\_", kind)


def setup(app):
    app.connect("autodoc-process-docstring", escape_attributes, priority=400)
