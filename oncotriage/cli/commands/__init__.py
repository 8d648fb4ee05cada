"""One module a command, named after it and holding a click command called `command`."""
