"""Training the reader, and adding kinds to it. docs/reader.md explains both."""
