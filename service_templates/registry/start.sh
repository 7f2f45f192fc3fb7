#!/bin/sh
# Erasing the layers of removed images is safe only while nobody can push, which is now.
# It fails for a registry that has never held an image.
docker-registry garbage-collect "$1" >/dev/null 2>&1 || true
exec docker-registry serve "$1"
