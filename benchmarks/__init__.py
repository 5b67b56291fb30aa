"""Speed and accuracy measurements; run them as modules from the project root."""
