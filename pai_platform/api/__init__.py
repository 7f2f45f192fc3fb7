"""The REST server: OpenPAI's API v1 and v2, in front of `jobs` and `accounts`."""
