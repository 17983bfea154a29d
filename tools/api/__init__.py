"""The record of the public API, to which a change may only add. See docs/compatibility.md."""
