"""Jobs as files: `reading` and `applying` take one in, and `exporting` writes one."""
