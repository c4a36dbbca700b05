"""import-linter's contracts miss a circle between a package and one of its own modules."""

from graphlib import TopologicalSorter

import pytest


def test_no_imports_go_in_a_circle():
    graph = pytest.importorskip("grimp").build_graph("pdfnet_core", "pdfnet_ros", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    # A circle raises a CycleError that lists its modules.
    assert "pdfnet_core.pipeline" in TopologicalSorter(imports).static_order()
