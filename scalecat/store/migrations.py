"""From each model format to the next. A migration edits one estimator's stored state, before it is built."""

from collections.abc import Callable

State = dict[str, object]


def _sequel_from_1(state: State) -> None:
    """Format 1 had two fixed views, and did not store how the dense one was cut."""
    stage = state.get("stage_")
    if isinstance(stage, dict):
        weights = {"terms": stage.pop("terms"), "reduced": stage.pop("dense")}
        stage["weights"] = {view: matrix for view, matrix in weights.items() if matrix is not None}
        state["prefixes_"] = (12, 25, 300)
        state["gate_"] = state["cascade_"] = state["embeddings_"] = state["no_estimate_because_"] = None


def _categorizer_from_1(state: State) -> None:
    state.pop("work_dir", None)
    state["embeddings"] = "none"


def _sequel_from_2(state: State) -> None:
    """Format 2 left this number, and that of `_multi_label_from_2`, to the code."""
    if "stage_" in state:
        state["unclaimed_"] = 3.0


def _multi_label_from_2(state: State) -> None:
    if "stage_" in state:
        state["untouched_"] = (0.15, 0.7)


def _encoder_from_2(state: State) -> None:
    """Format 2 left it to the code how much of a text is read."""
    state.update(max_tokens=128, max_characters=1280)


# By the format that they read, and the estimator's name.
MIGRATIONS: dict[tuple[int, str], Callable[[State], None]] = {
    (1, "scalecat.Sequel"): _sequel_from_1,
    (1, "scalecat.Categorizer"): _categorizer_from_1,
    (2, "scalecat.Encoder"): _encoder_from_2,
    (2, "scalecat.Sequel"): _sequel_from_2,
    (2, "scalecat.MultiLabelSequel"): _multi_label_from_2,
}


def migrate(name: str, state: State, version: int) -> None:
    """Bring the state of the estimator `name` from format `version` to the present one."""
    for (since, estimator), migration in sorted(MIGRATIONS.items()):
        if estimator == name and since >= version:
            migration(state)
