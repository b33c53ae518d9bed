"""Each feature through its interface, in a small tenant and in a large one. This package is also an app with tools."""
