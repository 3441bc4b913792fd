"""The record of a predicted postoperative eGFR."""

from ..utils.serialization import stored_dataclass, stored_field


@stored_dataclass
class EgfrEstimate:
    """Predicted eGFR after one type of nephrectomy, in mL/min/1.73 m2.

    Attributes:
        before: Preoperative eGFR.
        after: Predicted postoperative eGFR.
        low: Lower limit of the 90% prediction interval; None outside the validated eGFR range.
        high: Its upper limit.
        remaining_share: The fraction of both kidneys' parenchyma that remains.
        is_lower_bound: Whether `before` was reported as ">=90", so that all values are minimums.
    """

    before: float = stored_field("before")
    after: int = stored_field("after")
    low: int | None = stored_field("low")
    high: int | None = stored_field("high")
    remaining_share: float | None = stored_field("remaining_share", default=None)
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)
    is_lower_bound: bool = stored_field("is_lower_bound", default=False)
