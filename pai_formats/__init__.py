"""The files that people write, and the errors they get: shared by paictl, pai and the platform."""
