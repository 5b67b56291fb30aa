"""Finding a microscope's settings and noise from its own frames."""
