"""The steps of `fit_file`: from files and options to the arguments of a fit, and to its result files."""
