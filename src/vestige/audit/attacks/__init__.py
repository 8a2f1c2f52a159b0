"""The built-in attacks, one to a file. A module that starts with an underscore holds what several share."""
