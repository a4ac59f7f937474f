"""SMA inside other libraries, and their data inside SMA. Each module needs its library."""
