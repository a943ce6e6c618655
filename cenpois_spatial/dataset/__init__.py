"""The conversion of tables to a `Problem`: count intervals, exposure, strata, design matrix and totals."""
