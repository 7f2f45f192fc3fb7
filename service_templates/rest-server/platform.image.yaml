# Runs the REST server, the scheduler, the portal and the end-to-end test.
extends: python
debian-packages:
  - libstdc++6  # Wheels may count on it.
python-requirements: platform.requirements.txt
npm-packages:  # The portal serves these to browsers.
  ignore:
    version: 7.0.18
    sha256: 9bed7e8adae04cb08fbbabae5425c8c23449b5b8f13db46e1b9188d4e3ecd3c3
    files: [index.js]
  uplot:
    version: 1.6.32
    sha256: 4b8a8191e425658e3ea8c8c1314b0fc679c861ee3a1af2b20c7b16ba50b5133d
    files: [dist/uPlot.esm.js, dist/uPlot.min.css]
paictl-packages: [pai_platform, pai_client, pai_formats]
users: {pai: 65532}
environment: {PYTHONUNBUFFERED: "1"}
command: [python3, -m, pai_platform]
