"""The tasks of this subpackage, each found by the name of its module."""
