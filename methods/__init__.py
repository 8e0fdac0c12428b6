"""One method to a file; the file's name is the method's name. A file that starts with _ is no method.

Each class declares a `revision`, which stands for its code in a run's id. Raise it when the method's behaviour changes.
"""
