"""What a model file holds of an estimator is what its class declares."""

from typing import Any, ClassVar, TypeAlias

from sklearn.base import BaseEstimator

from scalecat.store.shelf import Shelf

Summary: TypeAlias = dict[str, Any]  # what a fit did, as JSON


class Storable(BaseEstimator):
    """An estimator that is stored as its constructor's arguments and the fitted attributes named in `stored`.

    It is loaded through its constructor, so an argument that was added later gets its default.
    """

    stored: ClassVar[tuple[str, ...]] = ("n_features_in_", "feature_names_in_")  # a subclass adds its own
    machine_settings: ClassVar[tuple[str, ...]] = ()  # arguments that name places on one machine, and stay behind

    @classmethod
    def stored_names(cls) -> list[str]:
        return [name for kind in reversed(cls.__mro__) for name in vars(kind).get("stored", ())]

    def stored_state(self) -> dict[str, object]:
        settings = {k: v for k, v in self.get_params(deep=False).items() if k not in self.machine_settings}
        return settings | {name: getattr(self, name) for name in self.stored_names() if hasattr(self, name)}

    def __getstate__(self) -> dict[str, object]:
        """A pickle must outlive the folder that a shelf lies in, so it takes the rows along."""
        state = super().__getstate__()
        return {name: value.in_memory() if isinstance(value, Shelf) else value for name, value in state.items()}
