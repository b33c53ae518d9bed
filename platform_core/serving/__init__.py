"""What daphne and uvicorn do not do for us: bind early, run several processes, and let writes finish on shutdown."""
