"""Imported for its effect, by our own command alone: it saves a third of a second at each start.

nbgrader's `__init__` only imports its four server extensions, and Jupyter's server with them.
"""

import importlib.util
import sys

if "nbgrader" not in sys.modules and (spec := importlib.util.find_spec("nbgrader")):
    package = sys.modules["nbgrader"] = importlib.util.module_from_spec(spec)
    vars(package)["__version__"] = importlib.import_module("nbgrader._version").__version__
