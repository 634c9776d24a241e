# Fence's `code-relaxed`: as fence-code, and every host is reachable unless it is denied.
version: 1
extends: fence-code
network:
  allow: ["*"]
tests:
  allow: [make test]
  deny: [git push]
