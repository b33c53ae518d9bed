#!/usr/bin/env python
from platform_core.cli import main

if __name__ == "__main__":
    main()
