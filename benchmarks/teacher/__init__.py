"""What a teacher's answers are worth, and how well wrong examples are found."""
