"""Find, read, normalize and write scans."""
