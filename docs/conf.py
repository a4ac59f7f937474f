"""Builds the manual with Sphinx. From the repository's root:

    sphinx-build --fresh-env --fail-on-warning --quiet --conf-dir docs . build/manual

The root is the source folder, so the README and the result tables are pages too. Docstrings are in
Google's style, with `backticks` for code. `_manual.py` has what Sphinx does not do by itself.
"""

import sys
import warnings
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1])]
warnings.filterwarnings("ignore", "no QP solver")  # From importing Avalanche.

project = html_title = "SMA"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "_manual"]

root_doc = "docs/index"
include_patterns = ["*.md", "docs/**.md", "results/tables/*.md", "results/*/tables/*.md"]
exclude_patterns = [".*", "build", "runs", "**/records", "**/checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_preserve_defaults = True
maximum_signature_line_length = 120
napoleon_attr_annotations = False  # The signature shows the types.
napoleon_use_ivar = True
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_math_renderer = "mathml"
html_copy_source = False
html_show_copyright = False
