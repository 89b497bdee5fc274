"""What the commands show. Only a terminal loads rich."""
