"""What the pictures of every result share. docs/pictures.md shows how to read them."""
