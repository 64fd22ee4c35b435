"""Looks addresses up in a file of the granted folder."""

import csv
from ipaddress import ip_address, ip_network

# This runs again in each new instance, and so after each change of the file.
with open("/data/offices.csv", newline="") as file:
    OFFICES = [(ip_network(row["network"]), row["office"]) for row in csv.DictReader(file)]


def office(address: str) -> str:
    parsed = ip_address(address)
    return next((name for network, name in OFFICES if parsed in network), "unknown")
