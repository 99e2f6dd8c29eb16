"""Studies, reports, regression checks and the speed suite."""
