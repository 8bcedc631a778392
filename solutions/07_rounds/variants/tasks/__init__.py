"""Each module here defines one `TASK`."""
