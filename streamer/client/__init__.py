"""What the commands do: files on one side, kafka-python on the other."""
