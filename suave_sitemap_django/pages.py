"""All that passes from a reader to the writer, and what the writer reports."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

MAX_LISTED = 100
"""Problems in a section's report."""
MAX_STORED = 1000
"""Problems kept for each range."""


def printable(text: str) -> str:
    # PostgreSQL cannot store a NUL, and a terminal obeys an escape code.
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:2100])


Line = Annotated[str, AfterValidator(printable)]


class Problem(BaseModel):
    """What went wrong, in a form that can be stored, sent and printed."""

    model_config = ConfigDict(frozen=True)

    code: str
    reason: Line
    model: str | None = None
    pk: Line | None = None
    url: Line | None = None
    """The page's URL, where there is one."""
