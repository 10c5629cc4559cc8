"""Quality on eleven domains, beside what a user could do without us. docs/results.md has the method."""
