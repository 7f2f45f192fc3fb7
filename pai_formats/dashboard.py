"""What paictl, the portal and the dashboard agree on."""

PREFIX = "/kubernetes-dashboard"
"""Of every page, on the dashboard's own port and at the gateway alike."""

SIGN_IN_ACCOUNT = "dashboard-sign-in"
"""A service account with no rights. Whoever may ask for its token is an admin of Kubernetes."""
SIGN_IN_AUDIENCE = "k8s-dashboard"
"""Kubernetes itself refuses a token that is meant for this."""
