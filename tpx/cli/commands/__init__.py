"""One file for each command. They import NumPy and the API only when run, so that help is quick."""
