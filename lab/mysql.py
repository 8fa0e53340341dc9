"""The MySQL server."""

import getpass
import secrets
from typing import TypedDict

import pymysql

from lab.certificates import CA, CERTIFICATE, KEY
from lab.common import RUN, free_port, program
from lab.services import Service

# One service does both steps, so that the rest of the lab can start while the tables are made.
INITIALISE_THEN_SERVE = '[ -d "$DATA" ] || "$@" --initialize-insecure || exit; exec "$@"'


class Login(TypedDict):
    hostname: str
    port: int
    username: str
    password: str


def launch(address: str) -> Login:
    login = Login(hostname=address, port=free_port(), username="root", password=secrets.token_hex(16))
    (RUN / "accounts.sql").write_text(
        f"ALTER USER root@localhost IDENTIFIED BY '{login['password']}';\n"
        f"CREATE USER IF NOT EXISTS root@'%' IDENTIFIED BY '{login['password']}';\n"
        "GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\n"
    )
    client_settings = "[client]\nhost={hostname}\nport={port}\nuser={username}\npassword={password}\n"
    (RUN / "my.cnf").write_text(client_settings.format_map(login))
    Service("mysql").launch(
        *("env", f"DATA={RUN / 'mysql'}", "sh", "-c", INITIALISE_THEN_SERVE, "sh", program("mysqld")),
        "--no-defaults",
        f"--user={getpass.getuser()}",
        f"--datadir={RUN / 'mysql'}",
        f"--init-file={RUN / 'accounts.sql'}",
        f"--bind-address={address}",
        f"--port={login['port']}",
        "--socket=mysql.sock",  # relative, because a socket's whole path may have only about 100 bytes
        f"--ssl-ca={CA}",
        f"--ssl-cert={CERTIFICATE}",
        f"--ssl-key={KEY}",
        "--max-connections=1000",
        "--max-connect-errors=1000000",
        "--loose-mysqlx=OFF",
        "--skip-log-bin",
        "--skip-name-resolve",
    )
    return login


def answers(login: Login) -> bool:
    try:
        pymysql.connect(
            host=login["hostname"],
            port=login["port"],
            user=login["username"],
            password=login["password"],
            read_timeout=5,
        ).close()
    except pymysql.OperationalError:
        return False
    return True
