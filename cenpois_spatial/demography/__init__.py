"""Age groups, demographic strata, standard populations and life tables."""
