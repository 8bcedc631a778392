"""Each module here defines one `BUG`."""
