"""Each format's reader gives the arrays in a file by name. `qpmsim.files.images` makes a stack of one of them."""
