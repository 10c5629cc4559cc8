"""The wire contract: what each topic holds, and how the topics are configured."""
