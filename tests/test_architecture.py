import ast
from graphlib import TopologicalSorter
from pathlib import Path

import scalecat

LAYERS = ["errors", "linalg", "store", "runtime", "sources", "text", "embed", "reduce", "features", "labels", "learn"]
LAYERS += ["scored", "llm", "outputs", "report", "api", "web", "experiments", "cli", "__main__"]


def imports():
    """The package's modules that each of them imports, within functions and for types too."""
    root = Path(scalecat.__file__).parent
    paths = {".".join(path.relative_to(root.parent).with_suffix("").parts): path for path in root.rglob("*.py")}
    paths = {module.removesuffix(".__init__"): path for module, path in paths.items()}
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names = {f"{node.module}.{alias.name}" for alias in node.names} - {"scalecat.__version__"}
                graph[module] |= {name if name in paths else node.module for name in names}
    return {module: imported & paths.keys() for module, imported in graph.items()}


def test_imports_point_down_only():
    def height(module):
        return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)

    edges = [(module, other) for module, imported in imports().items() for other in imported]
    assert ("scalecat.reduce.pca", "scalecat.runtime.passes") in edges
    assert [(module, other) for module, other in edges if height(module) < height(other)] == []


def test_there_is_no_circle_of_imports():
    TopologicalSorter(imports()).prepare()  # Its CycleError names the modules of a circle.
