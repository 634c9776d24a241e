# Fence's `local-dev-server`: servers inside and on the host's loopback reach each other, and no other host.
version: 1
extends: fence
network:
  allow_local_binding: true
  allow_local_outbound: true
tests:
  allow: [npm run dev]
