"""Quality on eleven domains, beside what a user could do without us."""
