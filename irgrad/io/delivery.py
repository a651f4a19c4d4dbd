"""The form in which a loader hands over a batch: tensors in eager mode, and else a feed."""

from collections.abc import Sequence
from typing import Any

from irgrad.frontend.arguments import as_list
from irgrad.frontend.mode import process
from irgrad.frontend.places import to_place
from irgrad.frontend.tensor import Tensor
from irgrad.frontend.transfers import transfer
from irgrad.io.batches import adopt, map_fields


class Delivery:
    def __init__(self, feed_list: Sequence[Tensor] | None, places: Any, return_list: bool) -> None:
        self._places = [to_place(place) for place in as_list(places)]
        if len(self._places) > 1:
            raise NotImplementedError("a loader serves one place: start a process for each")
        self.inputs: list[Tensor] = as_list(feed_list)
        if not all(isinstance(each, Tensor) for each in self.inputs):
            raise TypeError("feed_list must hold the inputs that static.data made")
        self._is_feed = process.is_static and not return_list
        if self._is_feed and not self.inputs:
            raise ValueError("a loader needs a feed_list to name its arrays, or return_list=True")

    def __call__(self, batch: Any) -> Any:
        if self._is_feed:
            return [self.named(batch)]
        return batch if process.is_static else map_fields(self._placed, batch)

    def _placed(self, field: Any) -> Any:
        """An array as a tensor in the loader's place. Its copy to a GPU is not waited for."""
        place = self._places[0] if self._places else to_place(None)
        return transfer(tensor, place) if isinstance(tensor := adopt(field), Tensor) else field

    def named(self, batch: Any) -> dict[str, Any]:
        """The fields by the names of the inputs. A dict that has those names is matched by them."""
        names = [each.name for each in self.inputs]
        if isinstance(batch, dict) and batch.keys() == set(names):
            return batch
        fields: list[Any] = []
        map_fields(fields.append, batch)
        self.require_all(fields)
        return dict(zip(names, fields, strict=True))

    def require_all(self, fields: Sequence[Any]) -> None:
        if len(fields) != len(self.inputs):
            names = [each.name for each in self.inputs]
            raise ValueError(f"a batch has {len(fields)} fields, but feed_list is {names}")
