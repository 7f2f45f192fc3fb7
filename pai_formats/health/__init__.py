"""How pods and services are doing, in the words that paictl and the dashboard both use."""
