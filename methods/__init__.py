"""One method to a file; the file's name is the method's name."""
