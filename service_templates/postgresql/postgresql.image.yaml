debian-packages: [postgresql-17]
without:
  # Debian's tools for managing several clusters, which would bring Perl.
  - postgresql-client-common
  - postgresql-common
  - locales
  - ssl-cert
  # The query compiler is larger than all the rest, and pays off only for long analytical queries.
  - libllvm19
  - /usr/lib/postgresql/17/lib/bitcode
  - /usr/lib/postgresql/17/lib/llvmjit.so
users: {postgres: 65531}
environment:
  PATH: /usr/lib/postgresql/17/bin:/usr/sbin:/usr/bin
command: [postgres]
