"""The wave-optical engine behind both microscopes; `render` is its entry point."""
