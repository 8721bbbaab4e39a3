import ast
from pathlib import Path

import scalecat

LAYERS = ["errors", "linalg", "store", "runtime", "sources", "text", "embed", "reduce", "features", "labels", "learn"]
LAYERS += ["scored", "outputs", "report", "api", "web", "experiments", "cli", "__main__"]


def test_imports_point_down_only():
    root, edges = Path(scalecat.__file__).parent, set()
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = (f"{prefix}{alias.name}".split(".") for alias in node.names)
                layer = path.relative_to(root).parts[0].removesuffix(".py")
                edges |= {
                    (layer, name[1])
                    for name in names
                    if name[0] == "scalecat" and name[1:2] not in ([], ["__version__"])
                }
    assert ("learn", "reduce") in edges
    assert [(upper, lower) for upper, lower in edges if LAYERS.index(upper) < LAYERS.index(lower)] == []
