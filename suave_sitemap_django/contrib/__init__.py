"""Apps for projects that use another package. Nothing outside this folder imports them."""
