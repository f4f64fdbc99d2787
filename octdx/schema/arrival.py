"""The column that says when a row arrived. After a cohort's first run, its results, referrals and scans have it."""

from octdx.schema.fields import INT32, Field

ARRIVAL = Field("scan:arrival", INT32, "The number of the delivery that brought the visit; null for one of long ago.")
