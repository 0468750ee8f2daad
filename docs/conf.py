project = "xla_ops"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "sphinx_book_theme"
html_title = project
html_show_copyright = False
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_ivar = True
# The notebooks are shown with their stored outputs; `make notebooks` runs them.
nb_execution_mode = "off"
