"""Our extension: teaching words in seconds, by fitting only their rows of the word head."""
