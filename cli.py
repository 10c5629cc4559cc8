"""The `sin-streamer` command, for use in a clone."""

from streamer.commands import main

if __name__ == "__main__":
    main()
