"""The console's forms and fields."""
