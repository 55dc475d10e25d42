"""What the packages need of the operating system: accounts, files, the system's log and pipes."""
