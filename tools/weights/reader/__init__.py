"""Makes the crops that the shipped reader learns from. docs/reader.md has the commands."""
