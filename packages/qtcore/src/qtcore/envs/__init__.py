"""What an agent sees, what its actions mean and what it is paid for."""
