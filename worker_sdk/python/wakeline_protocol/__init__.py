"""What the SDK and the broker must agree on, beyond the messages. It imports neither."""

WITHHELD_TYPE = "application/vnd.wakeline.withheld"
"""The content type of the empty content that stands in for what a token may not see."""
