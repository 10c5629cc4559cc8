"""The named users of the console and the API, and their roles."""

from typing import Literal

Role = Literal["viewer", "reviewer", "admin"]
