"""The admins' view of Kubernetes. It needs neither the database nor the REST server."""
