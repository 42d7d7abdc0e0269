"""What a job does. A new kind is one file here and one field of `jobs.specs.work.Actions`."""
