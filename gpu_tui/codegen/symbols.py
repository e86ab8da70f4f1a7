"""Values that remember the Python expression they stand for, as a program passes them around."""

import os

# Brackets an expression inside a string. Random, so that nobody's text can pass for code.
_MARK = f"\0{os.urandom(8).hex()}\0"


def marked(expression: str) -> str:
    """Return text that stands for an expression's value, alone or inside a longer string."""
    return f"{_MARK}{expression}{_MARK}"


def split_marked(text: str) -> list[str]:
    """Return a string's parts: plain text at even indexes, and expressions at odd ones."""
    return text.split(_MARK)


class NamedText(str):
    """A string that a program can compare and look up, and that is printed as its name."""

    expression: str

    def __new__(cls, value: str, expression: str) -> "NamedText":
        named = super().__new__(cls, value)
        named.expression = expression
        return named

    def __format__(self, specification: str) -> str:
        return marked(self.expression)

    def __add__(self, other: str) -> str:
        return f"{self}{other}"


class NamedNumber(int):
    """The same for an integer, with the arithmetic that programs do on a node's number."""

    expression: str

    def __new__(cls, value: int, expression: str) -> "NamedNumber":
        named = super().__new__(cls, value)
        named.expression = expression
        return named

    def __format__(self, specification: str) -> str:
        return marked(self.expression)

    def _derived(self, value: int, operator: str, other: int) -> "NamedNumber":
        left = f"({self.expression})" if " + " in self.expression else self.expression
        return NamedNumber(value, f"{left} {operator} {other}")

    def __add__(self, other: int) -> "NamedNumber":
        return self._derived(int(self) + other, "+", other)

    def __floordiv__(self, other: int) -> "NamedNumber":
        return self._derived(int(self) // other, "//", other)

    def __mod__(self, other: int) -> "NamedNumber":
        return self._derived(int(self) % other, "%", other)
