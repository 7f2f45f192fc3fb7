"""paictl, the admin's tool."""
