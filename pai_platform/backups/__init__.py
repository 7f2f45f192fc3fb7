"""The service `backup`: takes backups on a schedule, and keeps the newest somewhere else."""
