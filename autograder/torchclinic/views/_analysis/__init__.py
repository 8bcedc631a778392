"""What each figure shows, as plain data. Nothing here imports matplotlib."""
