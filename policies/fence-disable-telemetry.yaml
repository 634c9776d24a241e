# Fence's `disable-telemetry`: every host is reachable except those of analytics and error reporting.
version: 1
extends: fence
filesystem:
  allow_write:
    [~/.bun, ~/.cache, ~/.cargo/.package-cache, ~/.cargo/git, ~/.cargo/registry, ~/.claude*, ~/.codex, ~/.config,
     ~/.local/share, ~/.npm/_cacache, ~/.opencode, ~/.zcompdump*]
network:
  allow_local_binding: true
  allow: ["*"]
  deny:
    ["*.adjust.com", "*.amplitude.com", "*.appsflyer.com", "*.branch.io", "*.bugsnag.com", crashlytics.com,
     "*.crashlytics.com", "*.datadog.com", "*.datadoghq.com", "*.fullstory.com", "*.heap.io", "*.heapanalytics.com",
     "*.hotjar.com", "*.hotjar.io", "*.intercom.com", "*.intercom.io", "*.launchdarkly.com", "*.logrocket.com",
     "*.logrocket.io", "*.mixpanel.com", "*.newrelic.com", "*.nr-data.net", "*.pendo.io", "*.posthog.com",
     "*.rollbar.com", "*.segment.com", "*.segment.io", sentry.io, "*.sentry.io", "*.split.io", statsig.anthropic.com,
     statsig.com, "*.statsig.com"]
tests:
  allow: [git push]
