"""Keeps what is worked out from state that seldom changes."""

from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Memo(Generic[_Value]):
    def __init__(self) -> None:
        self._inputs: tuple[object, ...] = ()
        self._values: dict[object, _Value] = {}

    def given(self, *inputs: object) -> dict[object, _Value]:
        """The values that were put here under the same inputs. Other inputs empty it."""
        if inputs != self._inputs:
            self._inputs, self._values = inputs, {}
        return self._values
