"""The floor for anything over paramiko: one command on each host, in threads, without sudo.

python paramiko_loop.py USER KEY_FILE KNOWN_HOSTS HOST...
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import paramiko


def main(user: str, key_file: str, known_hosts: str, *hosts: str) -> None:
    key, known = paramiko.PKey.from_path(key_file), paramiko.HostKeys(known_hosts)

    def run(host: str) -> bytes:
        with paramiko.Transport((host, 22)) as transport:
            transport.connect(known[host]["ssh-ed25519"], user, pkey=key)
            channel = transport.open_session()
            channel.exec_command("uname -n")
            return channel.makefile().read()

    with ThreadPoolExecutor(64) as pool:
        assert len(set(pool.map(run, hosts))) == len(hosts)


if __name__ == "__main__":
    main(*sys.argv[1:])
