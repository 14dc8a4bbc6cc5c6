"""How the backgrounds that ship with the package are trained, and how their thresholds are found."""
