"""Every kind, by the name that users give it."""

from typing import Annotated, get_args

from pydantic import Field

from tree_assets.schema.kinds.categories import Boolean, Category, Drop
from tree_assets.schema.kinds.invented import Id, Phone, Postcode
from tree_assets.schema.kinds.numbers import Decimal, Number
from tree_assets.schema.kinds.personal import Address, Email, Name, Username
from tree_assets.schema.kinds.text import Label, Text
from tree_assets.schema.kinds.times import Date, Datetime, Duration

_Measured = Number | Decimal | Date | Datetime | Duration
_Invented = Id | Email | Name | Username | Phone | Address | Postcode | Text
_Any = _Measured | Boolean | Category | Label | _Invented | Drop

MeasuredColumn = Annotated[_Measured, Field(discriminator="kind")]
Column = Annotated[_Any, Field(discriminator="kind")]

KINDS: dict[str, type[Column]] = {kind.kind: kind for kind in get_args(_Any)}
