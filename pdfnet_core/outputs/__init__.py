"""The way out: result folders, bags and map files."""
