"""Training the reader, and adding kinds to it. docs/reference/reader.md explains both."""
