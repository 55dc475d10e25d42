"""The kinds of value that several tables of the settings take."""

from typing import Annotated

import msgspec

Seconds = Annotated[float, msgspec.Meta(ge=0.1, le=86_400)]
Text = Annotated[str, msgspec.Meta(min_length=1, pattern=r"^[^\x00]*$")]
