"""What is in each account, what will move it next month, and how low it will go."""
