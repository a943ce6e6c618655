"""Conversion of the files of earlier releases to documents of the current format.

The modules reproduce the defaults of those releases, including their spelling of the structures' names.
They deliberately share no code with `terms/`, and must not follow changes to the current defaults.
"""
