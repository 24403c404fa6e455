"""Reading what users hand in: result objects, times, criteria, answers and tables."""
