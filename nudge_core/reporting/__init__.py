"""What the month's results look like, and what the messages achieved."""
