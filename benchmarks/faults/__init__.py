"""Two instances and two workers behind nginx, under mixed load, while each part of the system fails in turn."""
