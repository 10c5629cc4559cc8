"""What the agents do, as plain classes that need no broker."""
