"""The two papers, reproduced on synthetic cells."""
