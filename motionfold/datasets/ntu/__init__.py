"""NTU RGB+D 60 (Shahroudy et al., 2016) and 120 (Liu et al., 2019)."""
