"""What every other layer uses: checks of arguments, labels, linear algebra, the ascent loop and its tuning."""
