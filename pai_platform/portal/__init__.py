"""The web portal: pages made on the server, from what the REST server answers."""
