"""Opens clickhouse-connect on a server."""

import logging

import clickhouse_connect
from clickhouse_connect.driver import Client

from shelfcast.streams.warehouse.settings import Server, WarehouseSettings

# Every failure that the driver logs is also raised, and reported once from there.
logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)


def open_server(server: Server, settings: WarehouseSettings, create: bool) -> Client:
    client = clickhouse_connect.get_client(
        interface=server.scheme,
        host=server.host,
        port=server.port,
        username=server.user,
        password=server.password,
        ca_cert=settings.ca_file and str(settings.ca_file),
        client_cert=settings.cert_file and str(settings.cert_file),
        client_cert_key=settings.key_file and str(settings.key_file),
        # Left alone, the driver drops the password as soon as there is a client certificate.
        tls_mode="strict" if server.password else None,
        # A session admits one query at a time, and stays locked after a lost reply.
        autogenerate_session_id=False,
        client_name="shelfcast",
        connect_timeout=5,
        send_receive_timeout=120,
    )
    if server.database is not None:
        # Ask first: a user may own a database without the right to create one.
        if create and not client.command(f"EXISTS DATABASE `{server.database}`"):
            client.command(f"CREATE DATABASE IF NOT EXISTS `{server.database}`")
        client.database = server.database
    return client
